"""Edge and node tables, as people save them."""

import csv

import numpy as np
import pandas as pd
import pytest
import torch

from engage_ops.train import read_tables, write_embeddings
from engage_ops.train.evaluation.targets import Targets

EDGES = "source,target,w\n007,NA,1.5\nNA,x y,2\nx y,7,4\n7,007,0.25\n"
NODES = """id,age,score,city,kind,part
007,31,1234.5,Köln,b,train
NA,,0.25,NA,a,Test
x y,45,-3.5,,,val
7,9,7,Köln,a,
"""
COLUMNS = {"features": ["age", "score", "city"], "label": "kind", "split": "part", "weight": "w"}


@pytest.fixture
def read(tmp_path):
    def read(edges=EDGES, nodes=NODES, **options):
        paths = [text and tmp_path / name for text, name in ((edges, "edges.csv"), (nodes, "nodes.csv"))]
        for path, text in zip(paths, (edges, nodes), strict=True):
            if text:
                path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_tables(*paths, **options)

    return read


def plain(data):
    return {k: v.nan_to_num(-99).tolist() if torch.is_tensor(v) else v for k, v in data.to_dict().items()}


def test_a_clean_pair_of_files(read):
    assert plain(read(**COLUMNS)) == {
        "ids": ["007", "NA", "x y", "7"],
        "id_name": "id",
        "num_nodes": 4,
        "edge_index": [[0, 0, 1, 1, 2, 2, 3, 3], [1, 3, 0, 2, 1, 3, 0, 2]],
        "edge_weight": [1.5, 0.25, 1.5, 2, 2, 4, 0.25, 4],
        "x": [[31, 1234.5, 0], [-99, 0.25, 1], [45, -3.5, -99], [9, 7, 0]],
        "columns": ["age", "score", "city"],
        "categories": [[], [], ["Köln", "NA"]],
        "y": [1, 0, -99, 0],
        "task": "classes",
        "classes": [["a", "b"]],
        "train_mask": [True, False, False, False],
        "val_mask": [False, False, True, False],
        "test_mask": [False, True, False, False],
    }


def semicolons(text):
    return text.replace(",", ";")


SAVED = {
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons": semicolons,
    "decimal commas": lambda text: semicolons(text).replace(".", ","),
    "thousands points": lambda text: semicolons(text).replace(".", ",").replace("1234", "1.234"),
    "thousands commas": lambda text: text.replace("1234.5", '"1,234.5"'),
    "byte-order mark": lambda text: "\ufeff" + text,
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n  \n,,\n"),
    "Excel's hint": lambda text: "sep=;\n" + semicolons(text),
    "spaces": lambda text: text.replace(",", " , "),
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "pandas' index": lambda text: "".join(
        f"{i or ''},{line}" for i, line in enumerate(text.splitlines(True))
    ),
    "typed forms": lambda text: (
        text.replace("-3", "\u22123").replace("ö", "o\u0308").replace("NA,,", "NA,n/a,")
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_files_read_like_clean_ones(read, form):
    assert plain(read(SAVED[form](EDGES), SAVED[form](NODES), **COLUMNS)) == plain(read(**COLUMNS))


def test_parquet_reads_like_text(read, tmp_path):
    expected = plain(read(**COLUMNS))
    for name in ("edges", "nodes"):
        texts = dict.fromkeys(("id", "source", "target"), str)
        frame = pd.read_csv(tmp_path / f"{name}.csv", dtype=texts, keep_default_na=False, na_values=[""])
        frame = frame.astype({"city": "category"}).set_index("id") if name == "nodes" else frame
        frame.to_parquet(tmp_path / f"{name}.parquet")
    assert plain(read_tables(tmp_path / "edges.parquet", tmp_path / "nodes.parquet", **COLUMNS)) == expected
    pd.DataFrame({"a": [1, 2**60 + 1], "b": [2.0, 1.0]}).to_parquet(tmp_path / "numbers.parquet")
    assert read_tables(tmp_path / "numbers.parquet").ids == ["1", "2", str(2**60 + 1)]
    (tmp_path / "text.parquet").write_text(EDGES)
    with pytest.raises(ValueError, match="not a Parquet file"):
        read_tables(tmp_path / "text.parquet")


def test_edges_alone(read):
    edges = "to,from\nb,c\nc,b\na,c\na,c\na,a\n"
    assert plain(read(edges, None))["edge_index"] == [[0, 0, 1, 2, 2], [1, 2, 0, 0, 2]]
    directed = read(edges, None, directed=True)
    assert directed.ids == ["c", "b", "a"] and directed.edge_index.tolist() == [[0, 0, 1, 2], [1, 2, 0, 2]]
    assert directed.x is None and directed.y is None


def test_a_node_table_gives_only_what_is_named(read):
    data = read(nodes=NODES + "alone,1,1,,,\n")
    assert data.num_nodes == 5 and data.x is None and data.y is None


@pytest.mark.parametrize(
    ("cells", "options", "categories"),
    [
        ("TRUE False true NA", {}, ["false", "true"]),
        ("01234 10115 01234 80331", {}, ["01234", "10115", "80331"]),
        ("1 2.0 2 10", {"categorical": "c"}, ["1", "10", "2"]),
        ("1 2.0 2 10", {}, []),
    ],
)
def test_what_is_a_category(read, cells, options, categories):
    rows = "".join(
        f"{id},{cell}\n" for id, cell in zip(("007", "NA", "x y", "7"), cells.split(), strict=True)
    )
    assert read(nodes="id,c\n" + rows, features="c", **options).categories == [categories]


def test_dates_are_days_and_classes_may_look_like_numbers(read):
    nodes = "id,day,grade\n007,1970-01-03,1\nNA,,2\nx y,1971-01-01 12:00,3+\n7,1970-01-01,1\n"
    data = plain(read(nodes=nodes, features="day", label="grade", categorical="grade"))
    assert data["x"] == [[2], [-99], [365.5], [0]] and data["classes"] == [["1", "2", "3+"]]
    with pytest.raises(ValueError, match="'03/01/1970' is not a date such as"):
        read(nodes=nodes.replace("1970-01-03", "03/01/1970"), features="day")


def test_the_decimal_mark_can_be_given(read):
    nodes = "id;v\n007;1,234\nNA;5\nx y;6\n7;7\n"
    with pytest.raises(ValueError, match=r"row 2, column 'v': '1,234' may have.*--decimal"):
        read(nodes=nodes, features="v")
    assert [read(nodes=nodes, features="v", decimal=d).x[0].item() for d in ".,"] == pytest.approx(
        [1234, 1.234]
    )


@pytest.mark.parametrize(
    ("edges", "nodes", "options", "message"),
    [
        (EDGES + "\n7,8,1\n", NODES, {}, "row 7, column 'target': '8' is not in the column 'id'"),
        (EDGES, NODES.replace("id,age", "key,id").replace(",,0", ",5,0"), {}, "try --id key"),
        (EDGES + "7,,1\n", NODES, {}, "row 6, column 'target': an empty cell"),
        (EDGES, NODES + "NA,1,1,,,\n", {}, "row 6, column 'id': 'NA' is the id of an earlier row"),
        (EDGES, NODES + "Total,85,1238,,,\n", {}, "row of totals"),
        ("1,2\n2,3\n", None, {}, "no header"),
        ("a,b\nb,c\nc,a\n", None, {}, "no header"),
        ("u,v\nid,id\n1,2\n2,3\n", None, {}, "second header"),
        ("u,v\n1,2.0\n2,3.0\n", None, {}, r"ends in \.0"),
        ("id,source,target\n1,a,b\n", None, {}, "--source and --target"),
        ("u v\n1 2\n", None, {}, "needs two columns"),
        ("Report\n\n" + EDGES, None, {}, "first line must be the header"),
        (EDGES, 'id\tname\tn\na\t"x\t1\nb\ty"\t2\n', {}, "row 2: a cell begins with a quote"),
        ("u,v\n", None, {}, "no rows"),
        ("\n", None, {}, "is empty"),
        (EDGES, NODES.encode("cp1252"), {}, "not UTF-8"),
        (EDGES, NODES.encode("utf-16"), {}, "not UTF-8"),
        (EDGES, NODES, {"features": ["scor"]}, "Did you mean 'score'"),
        (EDGES, NODES.replace("city", "age"), {"features": ["age"]}, "2 columns named 'age'"),
        (EDGES, NODES.replace("0.25", "#DIV/0!"), COLUMNS, "row 3, column 'score': '#DIV/0!' is not a plain"),
        (EDGES, NODES.replace("0.25", "inf"), COLUMNS, "infinite"),
        (EDGES, NODES.replace("Test", "tset"), COLUMNS, "'tset' is not 'train'"),
        (EDGES.replace("1.5", ""), NODES, COLUMNS, "which a weight must be"),
        (EDGES, NODES, {"features": "age", "label": "age"}, "both a feature and a label"),
        (EDGES, NODES, {"label": ["score", "kind"]}, "one at a time"),
        (EDGES, NODES + "".join(f"n{i},,,town {i},,\n" for i in range(200)), COLUMNS, "202 different texts"),
        (EDGES, None, {"label": "kind"}, "give --nodes"),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "",
)
def test_errors_name_their_cause(read, edges, nodes, options, message):
    with pytest.raises(ValueError, match=message):
        read(edges, nodes, **options)


def test_in_a_file_minus_one_is_a_class(read):
    values = torch.arange(300) % 3 - 1
    nodes = "id,y,size\n" + "".join(f"{i},{y},{i - 150}\n" for i, y in enumerate(values.tolist()))
    targets = Targets.of(read("u,v\n0,1\n", nodes, label="y"))
    z = torch.eye(3)[values]
    result = targets.evaluate(z, "node")
    assert (result.test, result.used, result.left_out) == (100, 300, 0)
    assert targets.evaluate(z, "node", task="regression").test < 0.01
    sizes = Targets.of(read("u,v\n0,1\n", nodes, label="size")).evaluate(torch.arange(300.0)[:, None], "node")
    assert (sizes.metric, sizes.used) == ("RMSE", 300) and sizes.test < 1


def test_written_ids_stay_text(read, tmp_path):
    ids = ["007", "NA", 'a,"b"', "-1", "=1+1", "+49 30", "@x", "-x", "'=y"]
    pd.DataFrame({"=key": ids}).to_csv(tmp_path / "ids.csv", index=False)
    read(nodes=None, edges="u,v\n007,NA\n")
    data, z = read_tables(tmp_path / "edges.csv", tmp_path / "ids.csv"), torch.randn(9, 2)
    for name in ("z.csv", "z.parquet", "z.npy"):
        write_embeddings(tmp_path / name, z, data)
    with (tmp_path / "z.csv").open(newline="") as file:
        header, *rows = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
    assert header == ["'=key", "dim_0", "dim_1"]
    assert [row[0] for row in rows] == ids[:4] + [f"'{id}" for id in ids[4:]]
    assert torch.tensor([row[1:] for row in rows]).equal(z)
    frame = pd.read_parquet(tmp_path / "z.parquet")
    assert frame["=key"].tolist() == ids and (frame.iloc[:, 1:].to_numpy() == z.numpy()).all()
    assert (np.load(tmp_path / "z.npy") == z.numpy()).all()


def test_writing_refuses_what_does_not_fit(read, tmp_path):
    with pytest.raises(ValueError, match=r"must end in \.csv"):
        write_embeddings(tmp_path / "z.txt", torch.ones(4, 2), read())
    with pytest.raises(ValueError, match="4 ids, but there are 3"):
        write_embeddings(tmp_path / "z.csv", torch.ones(3, 2), read())


def test_twitch(data_root):
    files = data_root / "twitch-pt/edges.csv", data_root / "twitch-pt/nodes.csv"
    with pytest.raises(ValueError, match="try --id new_id"):
        read_tables(*files)
    data = read_tables(*files, id="new_id", features=["days", "views", "partner"], label="mature")
    assert (data.num_nodes, data.num_edges, data.classes) == (1912, 2 * 31299, [["false", "true"]])
    assert data.ids[0] == "1706" and data.x[0].tolist() == [1943, 929459, 1]
