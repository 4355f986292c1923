"""Compression and text encodings."""

import bz2
import gzip
import io
import lzma
import zlib

import pytest
from xopen import xopen

from jaxml.datasets import read, read_blocks
from jaxml.errors import InputError

TABLE = b"x,y\n" + b"".join(b"%d,1\n" % i for i in range(50))
EXTENSIONS = ["gz", "bz2", "xz", "zst"]


def compressed(content, extension):
    with xopen(buffer := io.BytesIO(), "wb", threads=0, format=extension) as stream:
        stream.write(content)
    return buffer.getvalue()


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_concatenated_archives_are_read_from_a_file_or_byte_by_byte(file, trickle, extension):
    content = compressed(TABLE[:99], extension) + compressed(TABLE[99:], extension)
    for source in (file(content, f"a.csv.{extension}"), trickle([bytes([byte]) for byte in content])):
        assert read(source, labels="y").X[:, 0].tolist() == list(range(50))


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_an_archive_that_is_cut_short_anywhere_is_an_error(trickle, extension):
    content = compressed(TABLE, extension)
    for length in range(6, len(content)):
        for source in (io.BytesIO(content[:length]), trickle([content[:length]])):
            with pytest.raises(InputError, match="damaged or cut short"):
                read(source, labels="y")


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_a_damaged_archive_is_an_error(compress):
    content = bytearray(compress(TABLE))
    content[30] ^= 0xFF
    with pytest.raises(InputError, match="damaged or cut short"):
        read(io.BytesIO(content), labels="y")


def test_the_content_decides_whether_a_file_is_compressed(file):
    for path in (file(TABLE, "a.csv.gz"), file(gzip.compress(TABLE), "a.csv")):
        assert len(read(path, labels="y")) == 50


def test_each_row_of_a_gzip_pipe_is_yielded_before_the_next_is_sent(pipe):
    reading, writing = pipe
    blocks, compressor = read_blocks(reading, labels="y"), zlib.compressobj(wbits=31)
    writing.write(compressor.compress(b"x,y\n"))
    for x in range(3):
        writing.write(compressor.compress(b"%d,1\n" % x) + compressor.flush(zlib.Z_SYNC_FLUSH))
        assert next(blocks).X.tolist() == [[x]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_pipe_yields_the_whole_rows_that_have_arrived(pipe, encoding):
    reading, writing = pipe
    content = "town,y\nLyon,1\nOslo,0\n東京,1\n".encode(encoding)
    blocks = read_blocks(reading, labels="y")
    writing.write(content[:-7])  # which ends inside a character
    assert next(blocks).X["town"].tolist()[0] == "Lyon"
    writing.write(content[-7:])
    writing.close()
    assert [town for block in blocks for town in block.X["town"]][-1] == "東京"


@pytest.mark.parametrize(("end", "sizes"), [(b"\n", [50, 2]), (b"\r\n", [50, 2]), (b"\r", [49, 2, 1])])
def test_rows_that_arrive_together_share_a_block(trickle, end, sizes):
    """A line that ends in CR waits for the next byte, which may be LF."""
    pipe = trickle([piece.replace(b"\n", end) for piece in (TABLE, b"7,1\n8,0\n")])
    assert [len(block) for block in read_blocks(pipe, labels="y")] == sizes


@pytest.mark.parametrize(
    "text",
    [
        "café",
        "à la",
        "José",
        "£5 net",
        "——————",
        "naïve",
        "€5 net",
        "ÅÄÖ",
        "m²",
        "ÄÖÜäöüß",
        "••••1234",
        "•a•b•c",
        "¼½¾ ····",
        "¿¿¿¿Qué?",
    ],
)
@pytest.mark.parametrize(("plain", "rows"), [(0, 1), (20, 3), (300, 1)])
def test_a_few_western_letters_are_read_right_or_the_encoding_is_asked_for(file, text, plain, rows, request):
    if text == "à la":
        request.applymarker(pytest.mark.xfail(reason="the byte of à is a common word in Windows-1251"))
    path = file(("text,y\n" + "plain,0\n" * plain + f"{text},1\n" * rows).encode("cp1252"))
    try:
        found = read(path, labels="y").X["text"].tolist()[-1]
    except InputError as error:
        found = text if error.option == "encoding" else error
    assert found == text == read(path, labels="y", encoding="cp1252").X["text"].tolist()[-1]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "\u0432\u0435\u0440\u043d\u0438\u0442\u0435 \u0434\u0435\u043d\u044c\u0433\u0438"),
        ("gb18030", "我想申请退款"),
        ("cp932", "返金をお願いします"),
    ],
)
def test_a_few_rows_in_another_script_are_not_drowned_by_english_ones(file, encoding, text):
    rows = "".join(f"{text},1\n" if i % 100 == 99 else "i cannot log in today,0\n" for i in range(2000))
    assert read(file(f"text,y\n{rows}".encode(encoding)), labels="y").X["text"].tolist()[-1] == text


def test_a_file_that_mixes_two_encodings_is_an_error(file):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read(file(("text,y\n" + "café crème,0\n" * 20).encode() + "thé,1\n".encode("cp1252")), labels="y")


def test_a_file_that_starts_as_ascii_is_utf_8(file):
    start = b"text,y\n" + (b"plain " * 200 + b",0\n") * 1500
    assert read(file(start + "café,1\n".encode()), labels="y").X["text"].tolist()[-1] == "café"
    with pytest.raises(InputError, match="line 1502: byte 0xe9 is not valid utf-8") as caught:
        read(file(start + "café,1\n".encode("cp1252")), labels="y")
    assert (caught.value.row, caught.value.option) == (1502, "encoding")


def test_a_byte_outside_the_given_encoding_is_an_error(file):
    with pytest.raises(InputError, match=r"data\.csv, line 3: byte 0xe9.*pass encoding"):
        read(file("x,é,y\n1,2,1\n".encode() + b"\xe9,2,1\n"), labels=-1, encoding="utf-8")
