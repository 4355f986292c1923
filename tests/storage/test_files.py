import dataclasses
import errno
import itertools
import os
import pickle
import signal
import subprocess
import sys

import jax
import numpy as np
import pytest

import jaxml
from jaxml import elm, linear, svm
from jaxml.model.rule import Rule
from jaxml.storage import container

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


def rewritten(source, target, change):
    """A copy with altered content and a checksum that fits it."""
    version, settings, arrays = container.unpacked(source)
    change(settings, arrays)
    target.write_bytes(container.packed(version, settings, arrays))
    return target


def test_every_truncation_and_altered_byte_is_refused(saved, tmp_path):
    content, path = saved("svm_dense").read_bytes(), tmp_path / "model"
    for at in [*range(0, len(content), 11), len(content) - 1]:
        flipped = content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :]
        for damaged in (content[:at], flipped):
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"is damaged|is empty|not a jaxml model|newer jaxml"):
                jaxml.load(path)


def test_the_reason_is_given(saved, tmp_path):
    content, path = saved("svm_dense").read_bytes(), tmp_path / "model"
    for damaged, reason in [
        (content[:-9], "cut short"),
        (content[:-1] + b"?", "checksum"),
        (content.replace(b'"jaxml_format":"1"', b'"jaxml_format":"9"'), "newer jaxml, in format 9"),
        (b"a,b\n1,2\n", "not a jaxml model"),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=reason):
            jaxml.load(path)


def test_a_pickle_is_refused_and_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "model").write_bytes(pickle.dumps(MakesFolder()))
    with pytest.raises(ValueError, match="pickle"):
        jaxml.load(tmp_path / "model")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "version"),
    [
        *itertools.product(["svm_tuned", "svm_sparse", "svm_prepared", "elm_dense", "elm_stream"], [1, 3]),
        *itertools.product(["ridge_landmarks", "fit_target", "fit_text", "elm_waiting"], [2, 3]),
    ],
)
def test_each_array_and_setting_is_checked(name, version, saved, tmp_path):
    _, settings, arrays = container.unpacked(path := saved(name, version))
    changes = [lambda s, a: a.update(extra=np.zeros(1)), lambda s, a: s.update(extra=1)]
    for key, array in arrays.items():
        if key.endswith("curve"):  # which may have any number of points
            continue
        longer = (
            np.concatenate([array, array[..., :1]], axis=-1) if array.size > 1 else np.zeros(2, array.dtype)
        )
        changes += [
            lambda s, a, k=key, v=v: a.update({k: v}) for v in (longer, np.zeros(array.shape, np.int8))
        ]
    for key in settings:
        changes += [lambda s, a, k=key: s.pop(k), lambda s, a, k=key: s.update({k: [[]]})]
    for change in changes:
        with pytest.raises(ValueError, match="is damaged"):
            jaxml.load(rewritten(path, tmp_path / "model", change))


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("svm_sparse", "vectors.indices", 10**6),
        ("svm_sparse", "vectors.indptr", 10**6),
        ("svm_precomputed", "support", 48),
        ("svm_dense", "coef", np.nan),
        ("svm_dense", "report.status", 9),
        ("elm_dense", "root", np.inf),
    ],
)
def test_impossible_values_are_refused(name, key, value, saved, tmp_path):
    def change(settings, arrays):
        arrays[key] = arrays[key].copy()
        arrays[key].flat[-1] = value

    with pytest.raises(ValueError, match=f"is damaged: .*{key.removeprefix('report.')}"):
        jaxml.load(rewritten(saved(name), tmp_path / "model", change))


def test_a_custom_kernel_is_asked_for_and_checked(saved):
    with pytest.raises(ValueError, match="kernel=the_function"):
        jaxml.load(saved("svm_custom"))
    with pytest.raises(ValueError, match="other values"):
        jaxml.load(saved("svm_custom"), kernel=lambda x, z: (x * z).sum())
    with pytest.raises(ValueError, match="no custom kernel"):
        jaxml.load(saved("svm_dense"), kernel=lambda x, z: (x * z).sum())


def test_what_is_no_model_is_refused_with_the_remedy(model, tmp_path):
    estimator, path = jaxml.MultiLabelSVC(), tmp_path / "model"
    estimator.model_ = model
    for wrong, remedy in [
        (estimator, "Save its model_"),
        (str(path), "first, and then the path"),
        (jax.tree.map(lambda leaf: np.stack([leaf, leaf]), model), "batch of models"),
        (dataclasses.replace(model, _rule=Rule(model.bias * np.nan)), "not finite"),
    ]:
        with pytest.raises(ValueError, match=remedy):
            jaxml.save(wrong, path)
    assert not list(tmp_path.iterdir())


@posix
def test_a_full_disk_leaves_the_earlier_file_whole(model, saved, tmp_path):
    import resource

    path, larger = tmp_path / "model", jaxml.load(saved("elm_dense"))
    jaxml.save(model, path)
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))  # the write fails part of the way
    try:
        with pytest.raises(OSError, match="too large") as failure:
            jaxml.save(larger, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (failure.value.errno, failure.value.filename) == (errno.EFBIG, str(path))
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


_NEW_PROCESS = """
import resource, signal, sys, numpy as np, jaxml
model, state, X = jaxml.load(sys.argv[1]), jaxml.load(sys.argv[2]), np.eye(4)
np.savez(sys.argv[3], jaxml.svm.decision_function(model, X), jaxml.svm.predict(model, X),
         jaxml.svm.predict_proba(model, X), jaxml.elm.decision_function(state, X))
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # the system then kills the process in the middle of a write
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
jaxml.save(state, sys.argv[1])
"""


@posix
def test_a_new_process_gives_the_same_values_and_its_death_while_saving_harms_nothing(saved, tmp_path):
    model, state, X = jaxml.load(saved("svm_tuned")), jaxml.load(saved("elm_float64")), np.eye(4)
    paths = [tmp_path / name for name in ("model", "state", "outputs.npz")]
    jaxml.save(model, paths[0])
    jaxml.save(state, paths[1])
    before = paths[0].read_bytes()
    assert subprocess.run([sys.executable, "-c", _NEW_PROCESS, *paths]).returncode == -signal.SIGXFSZ
    assert [partial.stat().st_size for partial in tmp_path.glob(".*.partial")] == [1000]
    assert paths[0].read_bytes() == before
    here = [call(model, X) for call in (svm.decision_function, svm.predict, svm.predict_proba)]
    with np.load(paths[2]) as there:
        for theirs, ours in zip(there.values(), [*here, elm.decision_function(state, X)], strict=True):
            np.testing.assert_array_equal(theirs, ours, strict=True)


@posix
def test_a_link_a_mode_and_a_pipe_are_kept(model, tmp_path):
    real, link, pipe = tmp_path / "real", tmp_path / "link", tmp_path / "pipe"
    real.touch(0o600)
    link.symlink_to(real)
    jaxml.save(model, link)
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o600
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reading:
        jaxml.save(model, pipe)
        assert (reading.read(), pipe.is_fifo()) == (real.read_bytes(), True)


@pytest.mark.parametrize("learner", [elm, linear], ids=["elm", "linear"])
def test_a_stream_is_saved_without_compiling(learner, tmp_path):
    """After a signal, the compilation that it broke off would fail if it were tried again."""
    state = elm.init(jax.random.key(0), 3, 2, n_hidden=8) if learner is elm else linear.init(3, 2)
    state = learner.update(state, np.ones((1, 3)), np.array([[1, 0]]))
    jax.clear_caches()
    with jax.no_tracing():
        jaxml.save(state, tmp_path / "state")
    assert jaxml.load(tmp_path / "state").n_labels == 2
