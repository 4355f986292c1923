import pandas as pd
import pytest

from jaxml.datasets.parents import pairs_in

LINKS = pd.DataFrame({"child": ["01", "7"], "parent": ["7", "top"]})


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("links.txt", lambda path: LINKS.to_json(path, orient="records", lines=True)),
        ("links.pq", LINKS.to_parquet),
        ("links.xlsx", lambda path: LINKS.to_excel(path, index=False)),
        ("links", lambda path: LINKS.to_csv(path, sep="\t", index=False)),
    ],
)
def test_a_hierarchy_is_read_by_its_content(tmp_path, name, write):
    write(tmp_path / name)
    assert pairs_in(tmp_path / name) == [("01", "7"), ("7", "top")]
