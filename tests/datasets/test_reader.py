import gzip
import io
import subprocess
import sys

import pytest

from jaxml.data.dataset import joined
from jaxml.datasets import prepare, read, read_blocks

TRAIN = "id,x,code,tags\n1,0.5,a,dog\n2,1.5,7,cat|dog\n3,2.5,b,\n"


@pytest.mark.parametrize(
    ("start", "row", "options"),
    [
        ("x,z,tags\n", "1,2,cat\n", {"labels": "tags"}),
        ("x,z,tags\r\n", '1,2,"cat\r\n"\r\n\r\n', {"labels": "tags"}),
        ("", "1,2,1\n", {"labels": -1}),
        ("", "0 1:1 2:2\n# note\n", {}),
        (
            "@relation 'r: -C 1'\n@attribute y real\n@attribute x real\n@attribute z real\n@data\n",
            "1,1,2\n",
            {},
        ),
    ],
)
def test_each_row_of_a_pipe_is_yielded_before_the_next_is_sent(pipe, rows, start, row, options):
    reading, writing = pipe
    blocks = read_blocks(reading, **options)
    writing.write(start.encode())
    for _ in range(3):
        writing.write(row.encode())
        assert rows(next(blocks).X) == [[1, 2]]
    writing.close()
    assert list(blocks) == []


@pytest.mark.parametrize("pieces", [1, 2, 4])
def test_tags_are_added_from_the_block_where_they_first_occur(trickle, rows, pieces):
    lines = ["x,tags\n1,dog\n", "2,\n", "3,cat|dog\n", "4,ant\n"]
    source = trickle(["".join(lines[i : i + 4 // pieces]) for i in range(0, 4, 4 // pieces)])
    blocks = list(read_blocks(source, labels="tags", rows=1))
    assert [len(block.label_names) for block in blocks] == [1, 1, 2, 3]
    assert blocks[-1].label_names == ("dog", "cat", "ant")
    assert rows(joined(blocks).Y) == [[1, 0, 0], [0, 0, 0], [1, 1, 0], [0, 0, 1]]


def test_a_files_blocks_share_the_width_and_base_of_the_whole(file, rows):
    path = file("1 1:1\n" * 5000 + "0 0:2 2:3\n", "a.svm")
    blocks = list(read_blocks(path, rows=1500))
    assert [block.X.shape for block in blocks] == [(1500, 3)] * 3 + [(501, 3)]
    assert (rows(blocks[0].X)[0], blocks[0].label_names) == ([0, 1, 0], ("0", "1"))


@pytest.mark.parametrize(("later", "remedy"), [("0 0:1\n", "index_base=0"), ("0 3:1\n", "n_features")])
def test_a_pipe_that_outgrows_its_first_rows_is_refused(trickle, later, remedy):
    with pytest.raises(ValueError, match=f"line 2.*{remedy}"):
        list(read_blocks(trickle(["0 1:1 2:1\n", later])))


def test_rows_can_be_skipped_to_resume(file):
    path = file("id,x,y\n" + "".join(f"r{i},{i},1\n\n" for i in range(5000)))
    (block,) = read_blocks(path, labels="y", skip=4998)
    assert (block.ids["id"].tolist(), block.X.tolist()) == (["r4998", "r4999"], [[4998], [4999]])
    assert list(read_blocks(path, labels="y", skip=5000)) == []
    with pytest.raises(ValueError, match="has 5,000 rows, so 5,001 cannot be skipped"):
        list(read_blocks(path, labels="y", skip=5001))


def test_a_later_file_gets_the_training_order_and_kinds(file, rows):
    train = read(file(TRAIN), labels="tags")
    test = read(file("Tags;Code;X\ndog;7;3,5\n"), like=train)
    assert (rows(test.X), rows(test.Y), test.label_names) == ([[3.5, "7"]], [[0, 1]], ("cat", "dog"))


def test_what_only_the_later_file_has_is_reported(file, rows):
    preparation = prepare(read(file(TRAIN), labels="tags"))
    with pytest.warns(UserWarning, match="data.csv"):
        test = read(file("x,code,more,tags\n1,new,?!,ant|dog\n"), like=preparation)
    assert (rows(test.Y), test.label_names) == ([[0, 1]], ("cat", "dog"))
    assert [text.rpartition(" ")[2] for text in test.differences] == ['"more".', '"new".', '"ant".']


def test_a_difference_is_reported_once_or_the_tag_is_added(file):
    train, path = read(file(TRAIN), labels="tags"), file("x,code,tags\n" + "1,a,ant\n" * 3)
    with pytest.warns(UserWarning, match='"ant"') as caught:
        list(read_blocks(path, like=train, rows=1))
    assert len(caught) == 1
    assert next(read_blocks(path, like=train, add_labels=True)).label_names == ("cat", "dog", "ant")


def test_label_columns_are_matched_by_name_and_an_absent_one_is_not_known(file, rows):
    train = read(file("x,a,b,c\n1,1,0,0\n"), labels=-3)
    with pytest.warns(UserWarning, match='not known: "b"'):
        assert rows(read(file("c,x,a\n1,2,0\n"), like=train).Y) == [[0, None, 1]]


@pytest.mark.parametrize("text", ["id,x,code\n9,4,a\n", "code,x\na,4\n", "9,4,a\n", "4,a\n"])
def test_a_file_without_labels_is_read_for_prediction(file, rows, text):
    test = read(file(text), like=read(file(TRAIN), labels="tags"))
    assert (rows(test.X), test.Y) == ([[4, "a"]], None)


def test_labels_can_be_left_unread_and_no_rows_are_fine_for_prediction(file, rows):
    train = read(file("x,a,b\n1,1,0\n"), labels=-2)
    test = read(file("x,a,b\n2,junk,junk\n"), like=train, labels=False)
    assert (rows(test.X), test.Y, test.differences) == ([[2]], None, ())
    assert read(file("x\n"), like=train).X.shape == (0, 1)


def test_a_file_of_only_text_is_not_split_at_its_punctuation(file):
    train = read(file("text,y\nall is well here,1\n"), labels="y")
    assert read(file("text\na; b; c\nd; e; f\n"), like=train).X["text"].tolist() == ["a; b; c", "d; e; f"]


def test_another_format_is_matched_by_position(file, rows):
    table, indexed = file("x,z,a,b\n1,2,0,1\n"), file("1 1:1 2:2\n0\n", "a.svm")
    from_table = read(table, labels=-2, like=read(indexed))
    assert (rows(from_table.X), rows(from_table.Y)) == ([[1, 2]], [[0, 1]])
    with pytest.raises(ValueError, match="index_base"):
        read(indexed, like=read(table, labels=-2))
    assert rows(read(indexed, like=read(table, labels=-2), index_base=1).Y) == [[0, 1], [1, 0]]


def test_a_later_file_that_lacks_a_feature_is_refused(file):
    with pytest.raises(ValueError, match='lacks "code"'):
        read(file("x,tags\n1,dog\n"), like=read(file(TRAIN), labels="tags"))


def test_compressed_standard_input_is_read_without_importing_heavy_libraries():
    script = (
        "import sys; from jaxml import datasets; data = datasets.read('-', labels='y');"
        "X = datasets.prepare(data).transform(data.X);"
        "print(X.tolist(), {'jax', 'pandas', 'sklearn'} & {*sys.modules})"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], input=gzip.compress(b"x,y\n1,0\n3,1\n"), capture_output=True
    )
    assert done.stdout.decode().strip() == "[[-1.0], [1.0]] set()", done.stderr


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("no/such/file.csv", {}, "cannot be opened"),
        (3, {}, "Cannot read a int"),
        (io.BytesIO(gzip.compress(b"0 1:1\n" * 99)[:-9]), {}, "damaged or cut short"),
        (io.StringIO("0 1:1\n"), {"split": "train"}, "split means nothing in libsvm"),
        (io.StringIO("0 1:1\n"), {"format": "ods"}, "Pass one of"),
        (io.StringIO("0 1:1\n"), {"labels": 0}, "labels is 0"),
        (io.StringIO("0 1:1\n"), {"encoding": "zlib"}, "encoding is"),
        (io.StringIO("0 1:1\n"), {"like": "train.svm"}, "Pass the training Dataset"),
    ],
)
def test_a_mistaken_call_is_refused(source, options, message):
    with pytest.raises(ValueError, match=message):
        read(source, **options)
