"""Random data written by other libraries comes back as it was, and mangled files get only refusals."""

import bz2
import contextlib
import gzip
import io
import itertools
import lzma
import os
import random
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from jaxml import InputError
from jaxml.data.dataset import joined
from jaxml.datasets import prepare, read, read_blocks

MUTANTS = int(os.environ.get("JAXML_MUTANTS", "300"))


def random_data(rng):
    rows, width, labels = rng.integers(4, 12), rng.integers(2, 6), rng.integers(2, 4)
    X = rng.integers(-9999, 9999, (rows, width)) / 2.0 ** rng.integers(0, 9, (rows, width))
    X *= rng.random(X.shape) < 0.6
    Y = (rng.random((rows, labels)) < 0.4).astype(int)
    X[0], Y[0] = 0.5, 1  # so that the formats which declare nothing show their whole width
    return X, Y


def libsvm(X, Y, rng, zero_based=None):
    zero_based = bool(rng.integers(2)) if zero_based is None else zero_based
    dump_svmlight_file(X, Y, buffer := io.BytesIO(), multilabel=True, zero_based=zero_based)
    return buffer.getvalue(), {}


def extreme(X, Y, rng):
    return b"%d %d %d\n" % (*X.shape, Y.shape[1]) + libsvm(X, Y, rng, True)[0], {}


def delimited(X, Y, rng):
    delimiter, decimal = [",.", ";,", "\t.", "\t,", "|."][rng.integers(5)]
    frame = pd.concat([pd.DataFrame(X).add_prefix('x, "'), pd.DataFrame(Y).add_prefix("y")], axis=1)
    header = bool(rng.integers(2))
    text = frame.to_csv(sep=delimiter, decimal=decimal, header=header, index=header)
    return text.encode(), {"labels": -Y.shape[1]}


def tagged(X, Y, rng):
    join = [str, ",".join, "; ".join, "|".join][rng.integers(4)]
    tags = [join([name for name, on in zip(["a b", "l'été", "猫"], row, strict=False) if on]) for row in Y]
    return pd.DataFrame(X).add_prefix("x").assign(tags=tags).to_csv(index=False).encode(), {"labels": "tags"}


def arff(X, Y, rng):
    lines = [f"@relation 'r: -C {Y.shape[1]}'"]
    lines += [f"@attribute y{j} {{0,1}}" for j in range(Y.shape[1])]
    lines += [*(f"@attribute 'x {j}' numeric" for j in range(X.shape[1])), "@data"]
    for x, y in zip(X.tolist(), Y.tolist(), strict=True):
        entries = ",".join(f"{j} {value}" for j, value in enumerate(y + x) if value)
        lines.append(f"{{{entries}}}" if rng.integers(2) else ",".join(map(str, y + x)))
    return "\n".join(lines).encode(), {}


def npz(X, Y, rng):
    np.savez(buffer := io.BytesIO(), X=X, Y=Y.astype(bool))
    return buffer.getvalue(), {}


def mat(X, Y, rng):
    content = {"data": sparse.csc_array(X) if rng.integers(2) else X, "target": 2 * Y.T - 1}
    savemat(buffer := io.BytesIO(), content, do_compression=True)
    return buffer.getvalue(), {}


def mixed_csv(X, Y, rng):
    return b'id,x,c,t,y\n1,2.5,red,"a b, c d",a|b\n2,,blue,e f g,\n3,1,red,h ii jj,b\n', {"labels": "y"}


def mixed_arff(X, Y, rng):
    text = "@relation 'r: -C 1'\n@attribute y {1,0}\n@attribute c {a,'b c'}\n@attribute x real\n"
    return (text + "@attribute s string\n@data\n{1 'b c',3 'it\\'s'}\n0,a,?,\"dd ee ff\"\n").encode(), {}


TEXT = [libsvm, extreme, delimited, tagged, arff]


@pytest.mark.parametrize(("write", "seed"), [*itertools.product([*TEXT, npz], range(12)), (mat, 1), (mat, 2)])
def test_every_way_of_reading_returns_what_was_written(trickle, rows, write, seed):
    rng = np.random.default_rng(seed)
    X, Y = random_data(rng)
    content, options = write(X, Y, rng)
    content = [bytes, gzip.compress, bz2.compress, lzma.compress][seed % 4](content)
    step = int(rng.integers(1, 40))
    pieces = [content[i : i + step] for i in range(0, len(content), step)]
    whole = read(io.BytesIO(content), **options)
    for data in (
        whole,
        read(trickle(pieces), **options),
        joined(list(read_blocks(io.BytesIO(content), rows=3, **options))),
        joined(list(read_blocks(trickle(pieces), **options))),
        joined(list(read_blocks(trickle(pieces), like=prepare(whole)))),
    ):
        assert (rows(data.X), rows(data.Y)) == (X.tolist(), Y.tolist())


JUNK = [*(bytes([byte]) for byte in b" \t\n\r,;|:{}[]'\"%#@?-.\\019e\0\xff\xe9"), b"nan", b"inf", b"9" * 30]
JUNK += [b"\n\n", b"2000000000", b"@data\n", "\u0663\u00b2\u2028".encode(), b"\xff\xfe", b"id", b"yes"]


def mangled(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 4)):
        at, other = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        length = rng.choice([0, 0, 1, 1, 3, 20, len(content)])
        content[at : at + length] = rng.choice(
            [b"", rng.choice(JUNK), rng.choice(JUNK), content[other : other + 9]]
        )
    return bytes(content)


@contextlib.contextmanager
def only_clear_refusals(content):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the input: ")
        try:
            yield
        except ValueError as error:
            if not isinstance(error, InputError) or not str(error).startswith(("the input", "The feature")):
                pytest.fail(f"{content!r} gave {error!r}")


@pytest.mark.slow
@pytest.mark.parametrize("write", [*TEXT, mixed_csv, mixed_arff, npz, mat])
def test_a_mangled_file_is_read_or_clearly_refused(trickle, write):
    rng = random.Random(0)
    for seed in range(MUTANTS // 100 if write is mat else MUTANTS):  # each .mat file starts a process
        generator = np.random.default_rng(seed % 20)
        clean, options = write(*random_data(generator), generator)
        content, like = mangled(clean, rng), read(io.BytesIO(clean), **options)
        with only_clear_refusals(content):
            data = read(io.BytesIO(content), **options)
            assert data.Y is None or data.Y.shape == (len(data), len(data.label_names))
            assert np.isfinite(sparse.csr_array(prepare(data).transform(data._table)).data).all()
        with only_clear_refusals(content):
            assert read(io.BytesIO(content), like=like).X.shape[1] == like.X.shape[1]
        with only_clear_refusals(content):
            blocks = list(read_blocks(trickle(content.splitlines(keepends=True)), **options))
            assert len({block.X.shape[1] for block in blocks}) <= 1
