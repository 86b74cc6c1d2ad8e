"""Model files whose header was edited."""

import json
import zipfile
from pathlib import Path

import pytest

from ocsvm_cli.errors import InputError
from ocsvm_cli.storage.model_file import load_model, save_model

FIXTURES = Path(__file__).parent.parent / "fixtures"
EDITED = Path("edited.ocsvm")


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_header(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("model.json"))


def write_edited_model(path, header):
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(EDITED, "w") as target:
        for name in source.namelist():
            is_header = name == "model.json"
            target.writestr(name, json.dumps(header, indent=2) if is_header else source.read(name))


def iter_records(value):
    """Yield each JSON object in `value` that has fixed fields; of a list, only the first item's."""
    if isinstance(value, list) and value:
        yield from iter_records(value[0])
    elif isinstance(value, dict) and "$array" not in value:
        yield value
        for key in value.keys() - {"levels"}:
            yield from iter_records(value[key])


def assert_refused(path, header):
    write_edited_model(path, header)
    with pytest.raises(InputError, match=f"^{EDITED} is not an ocsvm model file"):
        load_model(EDITED)


@pytest.fixture(params=["table", "prices"])
def current_model(request):
    save_model(load_model(FIXTURES / f"format2/{request.param}.ocsvm").pipeline, Path("current"))
    return Path("current")


def test_reindented_header_loads(current_model):
    write_edited_model(current_model, read_header(current_model))
    assert load_model(EDITED).pipeline.settings == load_model(current_model).pipeline.settings


@pytest.mark.parametrize("command", ["inspect edited.ocsvm", "score edited.ocsvm labelled.csv"])
def test_valid_but_changed_value_fails_the_checksum(ocsvm, labelled, current_model, command):
    header = read_header(current_model)
    header["pipeline"]["settings"]["threshold"]["rate"] = 0.3
    write_edited_model(current_model, header)
    message = ocsvm(command, status=2).err
    assert "edited.ocsvm" in message
    assert "changed after it was written" in message


@pytest.mark.parametrize(
    "name", ["format1/prices", "format1/models/pca", "format2/table", "format2/prices"]
)
def test_deleted_field_of_an_earlier_format_is_refused(name):
    path = FIXTURES / f"{name}.ocsvm"
    header = read_header(path)
    for record in list(iter_records(header)):
        original = dict(record)
        for key in original:
            del record[key]
            assert_refused(path, header)
            record.clear()
            record.update(original)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("gamma", -1),
        ("rho", float("nan")),
        ("retained_count", 0),
        ("matrix", None),
        ("members", []),
        ("history", None),
    ],
)
def test_impossible_value_of_an_earlier_format_is_refused(key, value):
    path = FIXTURES / "format2/prices.ocsvm"
    header = read_header(path)
    records = [record for record in iter_records(header) if record.get(key) not in (None, "auto")]
    records[0][key] = value
    assert_refused(path, header)


def test_swapped_arrays_of_an_earlier_format_are_refused():
    path = FIXTURES / "format2/table.ocsvm"
    header = read_header(path)
    transform = header["pipeline"]["members"][0]["model"]["boundaries"][0]["transform"]
    transform["center"], transform["scale"] = transform["scale"], transform["center"]
    assert_refused(path, header)
