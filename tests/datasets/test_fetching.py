"""`datasets.fetch` against a server on loopback."""

import bz2
import hashlib
import http.server
import threading
from dataclasses import replace

import numpy as np
import pytest

from jaxml import datasets
from jaxml.datasets import fetching

HEADER = "@relation made\n@attribute size numeric\n@attribute cat {0,1}\n@attribute dog {0,1}\n@data\n"
FILES = {
    "a-train.arff": (HEADER + "1.5,1,0\n2.5,0,1\n3.5,1,1\n").encode(),
    "a-test.arff": (HEADER + "4.5,0,1\n").encode(),
    "a.xml": b'<labels xmlns="http://mulan.sourceforge.net/labels">'
    b'<label name="cat"/><label name="dog"/></labels>',
    "train.svm.bz2": bz2.compress(b"0 1:1.5\n0,1 2:2\n"),
    "test.svm.bz2": bz2.compress(b"1 1:3\n"),
    "train.tsv": b'"He said ""no"" to me"\t1\tx1\nNA\t0,1\tx2\n',
    "test.tsv": b"so glad to hear it\t0\tx3\n",
    "emotions.txt": b"joy\nanger",
}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        content, faults = FILES[self.path[1:]], self.server.faults
        self.server.asked.append(self.path[1:])
        fault = faults.pop(0) if faults else None
        content = b"<html>Please sign in.</html>" if fault == "page" else content
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write({"cut": content[:9], "changed": content[::-1]}.get(fault, content))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("JAXML_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.asked, running.faults = [], []
        sums = {name: hashlib.sha256(FILES[name]).hexdigest() for name in list(FILES)[:3]}
        mulan = fetching.Entry("Somebody (2001)", "mulan", f"http://127.0.0.1:{running.server_port}/", sums)
        libsvm = replace(mulan, form="libsvm", files=dict.fromkeys(list(FILES)[3:5], ""), shape=[2, 1, 2])
        entries = {
            "mulan": mulan,
            "whole": replace(
                mulan, form="mulan_whole", files={"a-train.arff": "", "a.xml": ""}, shape=[2, 1, 2]
            ),
            "libsvm": libsvm,
            "other totals": replace(libsvm, totals="000000"),
            "texts": replace(libsvm, form="goemotions", files=dict.fromkeys(list(FILES)[5:], "")),
            "private": fetching.Entry("Nobody"),
        }
        monkeypatch.setattr(fetching, "catalogue", lambda: entries)
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


def test_a_set_is_downloaded_once_and_credited(server):
    for _ in range(2):
        train, test = datasets.fetch("mulan")
        assert (train.Y.tolist(), test.X.tolist()) == ([[1, 0], [0, 1], [1, 1]], [[4.5]])
    assert (len(server.asked), train.notes[0]) == (3, "mulan: Somebody (2001).")


@pytest.mark.parametrize(("name", "test_labels"), [("whole", [1, 1]), ("libsvm", [0, 1]), ("texts", [0, 1])])
def test_each_form_is_read(server, name, test_labels):
    train, test = datasets.fetch(name)
    assert (len(train), test.Y.tolist()) == (2, [test_labels])
    if name == "texts":
        assert (train.X["text"][0], train.label_names) == ('He said "no" to me', ("anger", "joy"))


@pytest.mark.parametrize("name", ["mulan", "libsvm"])
def test_a_broken_download_is_tried_again(server, name):
    server.faults += ["cut", "cut"]
    assert len(datasets.fetch(name)[1]) == 1


@pytest.mark.parametrize(
    ("fault", "cause"), [("changed", "checksum is wrong"), ("cut", "could not be downloaded")]
)
def test_a_failed_download_leaves_no_file_and_says_what_to_put_where(server, tmp_path, fault, cause):
    server.faults += [fault] * 3
    with pytest.raises(ValueError, match=cause) as refused:
        datasets.fetch("mulan")
    assert f"/a-train.arff and put it in {tmp_path / 'mulan'}" in str(refused.value)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
    for name in list(FILES)[:3]:
        (tmp_path / "mulan" / name).write_bytes(FILES[name])
    assert (len(datasets.fetch("mulan")[0]), len(server.asked)) == (3, 3)


def test_files_without_checksums_must_have_the_published_labels(server):
    with pytest.raises(ValueError, match="published rows and labels"):
        datasets.fetch("other totals")


def test_a_set_without_an_address_is_found_as_a_prepared_copy(server, tmp_path):
    with pytest.raises(ValueError, match=r"private\.npz"):
        datasets.fetch("private")
    (tmp_path / "mine").mkdir()
    np.savez(
        tmp_path / "mine" / "private.npz",
        X_train=np.eye(3),
        Y_train=np.eye(3),
        X_test=np.eye(3)[:1],
        Y_test=np.eye(3)[:1],
    )
    assert list(map(len, datasets.fetch("private"))) == [3, 1]
    with pytest.raises(ValueError, match="one of libsvm, mulan"):
        datasets.fetch("privat")


def test_rivers_yeast_is_the_published_split(tmp_path, real_data):
    train, test = datasets.fetch("yeast", folder=tmp_path)
    for found, expected in zip((train.X, train.Y, test.X, test.Y), real_data("yeast"), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_the_catalogue_matches_real_files(shared):
    for name in "emotions", "medical":
        for file, checksum in fetching.catalogue()[name].files.items():
            assert hashlib.sha256((shared / "files" / "mulan" / file).read_bytes()).hexdigest() == checksum
    for name in "mediamill", "eukaryotego", "goemotions":
        assert fetching._is_as_published(fetching.catalogue()[name], *datasets.fetch(name, folder=shared))


@pytest.mark.parametrize("name", ["texts", "libsvm", "whole"])
def test_a_wrong_download_without_a_checksum_is_not_kept(server, tmp_path, name):
    server.faults += ["page"]
    with pytest.raises(ValueError, match="published rows and labels"):
        datasets.fetch(name)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
    assert len(datasets.fetch(name)[0]) == 2
