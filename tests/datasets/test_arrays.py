import io
import zipfile

import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

from jaxml.datasets import read
from jaxml.io import arrays

X, Y = np.arange(6.0).reshape(3, 2), np.array([[1, 0], [0, 1], [1, 1]])


def npz(**content):
    np.savez_compressed(buffer := io.BytesIO(), **content)
    return io.BytesIO(buffer.getvalue())


def mat(**content):
    savemat(buffer := io.BytesIO(), content, do_compression=True)
    return io.BytesIO(buffer.getvalue())


@pytest.mark.parametrize("save", [npz, mat])
def test_transposed_signed_targets_become_indicators(rows, save):
    data = read(save(data=X, target=(2 * Y - 1).T, label_names=["cat", "mouse"]))
    assert (rows(data.X), rows(data.Y), data.label_names) == (X.tolist(), Y.tolist(), ("cat", "mouse"))


@pytest.mark.parametrize("save", [npz, mat])
def test_splits_are_joined_unless_one_is_chosen(rows, save):
    content = {"X_train": X, "Y_train": Y, "test_data": X[:1] + 9, "test_target": Y[:1]}
    assert rows(read(save(**content)).X) == [*X.tolist(), [9, 10]]
    assert rows(read(save(**content), split="test").X) == [[9, 10]]


def test_the_label_array_can_be_named(rows):
    assert rows(read(npz(inputs=X, genres=Y), labels="genres").Y) == Y.tolist()


def test_features_alone_can_be_read(rows):
    sparse.save_npz(buffer := io.BytesIO(), sparse.csc_array(X))
    data = read(io.BytesIO(buffer.getvalue()))
    assert (rows(data.X), data.Y) == (X.tolist(), None)
    assert read(npz(X=X, feature_names=["a", "b"])).feature_names == ("a", "b")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (npz(a=X, b=Y), "unclear which"),
        (npz(X=X, Y=Y[:2]), "have 3 rows"),
        (npz(X=X, Y=Y * 2), "Labels must be 0/1"),
        (npz(X=X + np.inf, Y=Y), "infinite"),
        (npz(X=X.astype(object), Y=Y), "cannot be read as .npz"),
        (npz(X=X, Y=Y, label_names=["a"]), "1 different names for 2"),
        (npz(X_data=[1.0], X_indices=[7], X_indptr=[0, 1], X_shape=[1, 2], Y=[[1]]), "sparse matrix"),
        (io.BytesIO(npz(X=X, Y=Y).getvalue()[:-30]), "cannot be read as .npz"),
        (io.BytesIO(mat(X=X, Y=Y).getvalue()[:-9]), "cut short"),
        (mat(data=X[:2], target=Y[:2]), "is square"),
        (io.BytesIO(b"MATLAB 7.3 MAT-file"), "'-v7'"),
    ],
)
def test_a_faulty_file_is_refused(source, message):
    with pytest.raises(ValueError, match=message):
        read(source)


def test_another_zip_archive_is_refused_as_one():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("content.xml", "")
    with pytest.raises(ValueError, match="is a zip archive"):
        read(io.BytesIO(buffer.getvalue()))


@pytest.mark.parametrize("save", [npz, mat])
def test_arrays_that_expand_too_far_are_refused(monkeypatch, save):
    monkeypatch.setattr(arrays, "ARRAY_ALLOWANCE", 2**20)
    with pytest.raises(ValueError, match="expands to more than 200 times"):
        read(save(X=np.zeros((1000, 1000))))
