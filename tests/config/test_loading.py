import random
from pathlib import Path, PureWindowsPath

import pytest

from ocsvm_cli.config.loading import (
    dump_config,
    find_source,
    format_relative_path,
    format_yaml,
    list_bundled_studies,
    load_config,
)
from ocsvm_cli.config.overrides import parse_overrides, parse_value
from ocsvm_cli.errors import InputError

DATA = "data: {path: rows.csv}\n"


@pytest.fixture
def load(tmp_path):
    def load_text(text, *overrides):
        path = tmp_path / "c.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(path, parse_overrides(overrides))

    return load_text


def test_a_number_in_scientific_notation_is_a_number(load):
    assert load(DATA + "solver: {tol: 1e-3}").solver.tol == 0.001


def test_names_mean_what_was_typed(load):
    config = load("data: {path: a.csv, label: no, columns: [007, 1e3, on, null, 2020-01-01, 1:30]}")
    assert config.data.label == "no"
    assert config.data.columns == ("007", "1e3", "on", "null", "2020-01-01", "1:30")
    assert load(DATA, "data.label=#1: a").data.label == "#1: a"
    assert load(DATA, "data.columns=yes,010").data.columns == ("yes", "010")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model:\n  gama: 1", r"c.yaml, line 3: unknown key model.gama. Did you mean model.gamma"),
        ("nu: 0.1", r"line 2: unknown key nu. Did you mean model.nu"),
        ("model:\n  nu: 0.1\n  nu: 0.2", r"line 4: model.nu is given twice.*line 3"),
        ("model:\n  nu: 5", r"line 3: model.nu must be auto or a number \(above 0 and at most 1\)"),
        ("model:\n  gamma: -1", r"line 3: model.gamma must be .*above 0.*not '-1'"),
        ("model: {gamma: .inf}", r"model.gamma must be"),
        ("model: {gamma: 1, bandwidth: 1}", r"line 2: .*keep one"),
        ("threshold: {rule: hard}", r"calibrated or boundary, not 'hard'"),
        ("model: [1]", r"model must be a section of keys"),
        ("features:\n- {kind: return, colum: a}", r"line 3: .*Did you mean features.0.column"),
        ("baselines: [lof, svm]", r"baselines.1 must be mahalanobis, "),
        ("sweep:\n  gama: [1]", r"line 3: .*Did you mean model.gamma"),
        ("model: {nu: 0.1", r"line 2: this is not valid YAML"),
    ],
)
def test_an_error_names_the_location_and_the_remedy(load, text, message):
    with pytest.raises(InputError, match=message):
        load(DATA + text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("[a,b],[c]", [["a", "b"], ["c"]]), ("[a,b]", ["a", "b"]), ('"a,b",c', ["a,b", "c"])],
)
def test_parse_value_listed_splits_only_top_level_commas(text, expected):
    assert parse_value(text, listed=True) == expected


def test_overrides(load):
    config = load(DATA + "model: {gamma: 3}", "model.nu=0.1", "model.bandwidth=2", "sweep.nu=.1,.2")
    assert (config.model.nu, config.model.given_gamma) == (0.1, 0.125)
    assert config.sweep["nu"].values == (".1", ".2")
    with pytest.raises(InputError, match=r"the command line: model.nu must be"):
        load(DATA + "model: {nu: 0.5}", "model.nu=2")


def test_a_path_is_relative_to_where_it_was_written(load, tmp_path):
    assert load(DATA).data.path == (str(tmp_path / "rows.csv"),)
    assert load(DATA, "data.path=other.csv").data.path == ("other.csv",)


def test_leading_tilde_without_a_user_is_part_of_the_file_name(load, tmp_path):
    assert load("data: {path: ~old.csv}").data.path == (str(tmp_path / "~old.csv"),)
    with pytest.raises(InputError, match=r"~old\.csv does not exist"):
        find_source("~old.csv")


def test_a_sweep_takes_a_log_range_and_any_key(load):
    config = load(DATA + "sweep: {gamma: {start: 0.1, stop: 10, count: 3}, model: {trim: [0]}}")
    assert config.sweep["gamma"].values == ("0.1", "1", "10")
    assert config.sweep["model.trim"].values == ("0",)


@pytest.mark.parametrize("study", list_bundled_studies().values(), ids=lambda path: path.stem)
def test_a_resolved_config_says_the_same_again(load, tmp_path, study):
    config = load_config(study)
    assert load(format_yaml(dump_config(config, tmp_path))) == config


def test_limits(load):
    laughs = "a0: &a0 [x, x]\n" + "".join(
        f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
    )
    for text, message in [
        (laughs, "aliases"),
        ("a: &a [*a]", "aliases"),
        ("a: " + "[" * 100_000, "nested more than 32"),
        ("#" * 1_000_001, "too large"),
    ]:
        with pytest.raises(InputError, match=message):
            load(text)


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_config_loads_or_is_refused(load, seed):
    rng = random.Random(seed)
    originals = [Path(path).read_bytes() for path in list_bundled_studies().values()]
    junk = [
        b"[",
        b"{",
        b":",
        b"*x",
        b"&x ",
        b"!!set ",
        b"\xff",
        b"\0",
        b"-",
        b"? ",
        b"\n",
        b"1e999",
    ]
    refused = 0
    for _ in range(60):
        text = rng.choice(originals)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(junk) + text[at + rng.choice([0, 1, 8]) :]
        try:
            load(text)
        except InputError as error:
            assert "c.yaml" in str(error)
            refused += 1
    assert refused > 20


@pytest.mark.parametrize(
    ("path", "expected"),
    [(r"C:\desk\data\prices.csv", "../../data/prices.csv"), (r"D:\prices.csv", "D:/prices.csv")],
)
def test_stored_windows_path_has_forward_slashes_on_any_drive(path, expected):
    run_directory = PureWindowsPath(r"c:\desk\outputs\run")
    assert format_relative_path(PureWindowsPath(path), run_directory) == expected
