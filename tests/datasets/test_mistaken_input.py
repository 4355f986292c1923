import io

import pytest

import jaxml
from jaxml import datasets, svm
from tests.oracles import tagged


def test_a_model_in_the_place_of_data_is_called_a_model(tmp_path):
    jaxml.save(svm.train(*tagged()), tmp_path / "tags.jaxml")
    with pytest.raises(ValueError, match="is a saved model"):
        datasets.read(tmp_path / "tags.jaxml", labels="tags")


def test_raw_text_and_tags_are_pointed_to_what_encodes_them():
    data = datasets.read(
        io.BytesIO(b"text,tags\na red fox runs,fox\nthe blue bird sings,bird\n"), labels="tags"
    )
    with pytest.raises(ValueError, match=r"datasets\.prepare"):
        svm.train(data.X, data.Y)
    with pytest.raises(ValueError, match=r"datasets\.read"):
        svm.train([[0], [1]], ["fox", "bird"])
