"""Loading from OpenML, through scikit-learn's real client and parser."""

import gzip
import hashlib
import io
import json
import re
import tempfile
from email.message import Message
from urllib.error import URLError
from urllib.response import addinfourl

import numpy as np
import pandas as pd
import pytest
import sklearn.datasets._openml as client

from pbgd_lit import datasets
from pbgd_lit.datasets import GERMAIN_TASKS, LOBAG_TASKS, load_task
from pbgd_lit.experiments import sources

pytestmark = pytest.mark.filterwarnings("ignore:A network error")


def quoted(value):
    return f"'{value}'" if re.search(r"[\s,<>=+]|^[yn]$", str(value)) else str(value)


def replies(number, X, labels):
    """Return the three JSON documents and the ARFF file of a data set, by path."""
    rows, head, features = X.assign(Class=labels), [f"@relation set{number}"], []
    for index, (name, column) in enumerate(rows.items()):
        feature = {
            "index": str(index),
            "name": name,
            "data_type": "numeric",
            "is_target": str(name == "Class").lower(),
            "is_ignore": "false",
            "is_row_identifier": "false",
            "number_of_missing_values": str(column.isna().sum()),
        }
        kind = "numeric"
        if column.dtype.kind not in "if":
            values = sorted(map(str, column.dropna().unique()))
            feature |= {"data_type": "nominal", "nominal_value": values}
            kind = "{" + ",".join(map(quoted, values)) + "}"
            rows[name] = column.astype(object).map(quoted, na_action="ignore")
        head.append(f"@attribute '{name}' {kind}")
        features.append(feature)
    cells = rows.to_csv(header=False, index=False, na_rep="?", lineterminator="\n")
    arff = "\n".join([*head, "@data", cells]).encode()
    description = {
        "id": str(number),
        "name": f"set{number}",
        "version": "1",
        "description": "",
        "format": "ARFF",
        "status": "active",
        "file_id": str(number),
        "url": f"https://api.openml.org/data/v1/download/{number}/set{number}.arff",
        "default_target_attribute": "Class",
        "md5_checksum": hashlib.md5(arff).hexdigest(),
    }
    size = {"name": "NumberOfInstances", "value": f"{len(rows)}.0"}
    documents = {
        f"json/data/{number}": {"data_set_description": description},
        f"json/data/features/{number}": {"data_features": {"feature": features}},
        f"json/data/qualities/{number}": {"data_qualities": {"quality": [size]}},
    }
    encoded = {path: json.dumps(reply).encode() for path, reply in documents.items()}
    return encoded | {f"download/{number}": arff}


@pytest.fixture
def openml(monkeypatch, tmp_path):
    """Answer requests in place of OpenML; return a function that adds a data set."""
    served = {}

    def urlopen(request, *_, **__):
        path = re.search(r"v1/(json/.*|download/\d+)", request.full_url)[1]
        if path not in served:
            raise URLError("no network")
        headers = Message()
        headers["Content-Encoding"] = "gzip"
        body = io.BytesIO(gzip.compress(served[path], 1))
        return addinfourl(body, headers, request.full_url)

    def serve(number, X, labels):
        served.update(replies(number, X, labels))
        monkeypatch.setenv("SCIKIT_LEARN_DATA", tempfile.mkdtemp(dir=tmp_path))
        sources.read_source.cache_clear()

    monkeypatch.delenv("PBGD_LIT_DATA", raising=False)
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))
    monkeypatch.setattr(client, "urlopen", urlopen)
    monkeypatch.setattr(client.time, "sleep", lambda _: None)
    sources.read_source.cache_clear()
    yield serve
    sources.read_source.cache_clear()


@pytest.mark.parametrize("source", sources.SOURCES)
def test_every_task_loads_as_from_the_folder(source, data_folder, openml, monkeypatch):
    X, labels = sources._read_file(source, data_folder)
    spellings = {v: k for k, v in sources._OPENML_CLASSES.get(source, {}).items()}
    labels = labels.astype(float) if source == "heart" else labels.replace(spellings)
    openml(sources.SOURCES[source].openml_id, X, labels)
    rules = datasets._RULES
    assert set(rules) == {*GERMAIN_TASKS, *LOBAG_TASKS} - {"P2", "Waveform"}
    online = [load_task(name) for name in rules if rules[name].source == source]
    monkeypatch.setenv("PBGD_LIT_DATA", str(data_folder))
    for task in online:
        local = load_task(task.name)
        assert np.array_equal(task.y, local.y)
        pd.testing.assert_frame_equal(task.X, local.X, check_dtype=False)


def table(n_rows, n_columns):
    values = np.random.default_rng(0).random((n_rows, n_columns))
    return pd.DataFrame(values).add_prefix("a")


GLASS = ["build wind float", "vehic wind float", "build wind non-float", "containers"]


@pytest.mark.parametrize(
    ("name", "number", "width", "classes", "signs"),
    [
        ("Glass", 41, 9, [*GLASS, "tableware", "headlamps"], [1, 1, -1, -1, -1, -1]),
        ("Sonar", 40, 60, ["Rock", "Mine"], [-1, 1]),
        ("BreastCancer", 15, 9, ["benign", "malignant"], [-1, 1]),
        ("Wdbc", 1510, 30, ["1", "2"], [-1, 1]),
        ("Heart", 194, 13, [0.0, 1.0, 2.0, 3.0, 4.0], [-1, 1, 1, 1, 1]),
        (
            "Grey-Landsat",
            182,
            36,
            ["1.", "2.", "3.", "4.", "5.", "7."],
            [-1, -1, 1, 1, -1, 1],
        ),
    ],
)
def test_openml_spellings_of_classes(name, number, width, classes, signs, openml):
    labels = pd.Series(classes * 400, dtype=float if name == "Heart" else "category")
    openml(number, table(len(labels), width), labels)
    assert load_task(name).y.tolist() == signs * 400


def test_openml_categories_and_identifiers(openml):
    labels = pd.Series(["1", "0"] * 220, dtype="category")
    openml(1116, table(440, 166).assign(molecule_name="MUSK-211", ID=1), labels)
    assert load_task("Musk").X.shape == (440, 166)

    years = pd.Categorical(["58", "69"] * 220)
    openml(43, table(440, 2).assign(year=years), labels.map({"1": "1", "0": "2"}))
    assert load_task("Haberman").X["year"].mean() == 63.5

    votes = pd.DataFrame(
        [["y", "n", None, "y"] * 4, ["n", "y", "y", "n"] * 4] * 220, dtype="category"
    ).add_prefix("v")
    openml(56, votes, labels.map({"1": "republican", "0": "democrat"}))
    assert load_task("Usvotes").X.iloc[0].tolist() == [1, -1, 0, 1] * 4


def test_a_split_ignores_the_labels(openml):
    splits = []
    for classes in ["Rock", "Mine"] * 104, ["Rock"] * 200 + ["Mine"] * 8:
        openml(40, table(208, 60), pd.Series(classes))
        splits.append(load_task("Sonar").split(3)[0])
    assert splits[0].equals(splits[1])


@pytest.mark.parametrize(
    ("shape", "classes", "message"),
    [
        ((208, 59), ["Rock", "Mine"], "should have 60 attributes"),
        ((208, 60), ["Rock", "Bomb"], "lacks the classes"),
        ((100, 60), ["Rock", "Mine"], "only 100 rows"),
    ],
)
def test_an_unexpected_copy_is_refused(shape, classes, message, openml):
    openml(40, table(*shape), pd.Series(classes * (shape[0] // 2)))
    with pytest.raises(ValueError, match=message):
        load_task("Sonar")


def test_errors_say_what_to_do(openml, monkeypatch, tmp_path):
    with pytest.raises(OSError, match=r"set PBGD_LIT_DATA .* sonar\.csv\.gz"):
        load_task("Sonar")
    monkeypatch.setenv("PBGD_LIT_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="unset the variable"):
        load_task("Sonar")
    with pytest.raises(ValueError, match="Choose from: Usvotes"):
        load_task("sonar")
