import numpy as np
import pytest

RNG = np.random.default_rng(0)
CLEAN = RNG.standard_normal((400, 3))
CASES = {
    "kernel_too_wide": (CLEAN, "model.gamma=0.01"),
    "kernel_too_narrow": (CLEAN, "model.gamma=300"),
    "concentrated_distances": (RNG.standard_normal((200, 150)), ""),
    "constant_column": (np.c_[CLEAN, np.ones(400)], ""),
    "id_like_column": (np.c_[CLEAN[:, 0], RNG.permutation(400)], "data.columns=x1,x2"),
    "too_few_rows": (CLEAN[:15], ""),
    "undated_series": (CLEAN.cumsum(axis=0), "data.test_path=rows.csv data.kind=table"),
    "drift": (CLEAN, "data.test_path=shifted.csv"),
    None: (CLEAN, "data.test_path=fresh.csv model.gamma=0.5"),
}


@pytest.mark.parametrize("key", CASES)
def test_diagnostics_emit_only_the_applicable_warning(ocsvm, read, write_rows, key):
    rows, overrides = CASES[key]
    fresh = np.random.default_rng(1).standard_normal((300, 3))
    for name, content in {"rows": rows, "fresh": fresh, "shifted": fresh + 1}.items():
        write_rows(f"{name}.csv", content)
    result = ocsvm(f"run rows.csv {overrides} --out r --no-report")
    assert list(read("r/summary.json")["warnings"]) == [key] * bool(key)
    assert ("Warning" in result.err) == bool(key)


def test_diagnostics_reversed_labels_warn(ocsvm, read, labelled):
    ocsvm("run labelled.csv data.anomaly_label=0 --out r --no-report")
    assert list(read("r/summary.json")["warnings"]) == ["auc_under_half"]


@pytest.mark.parametrize("drift", ["shift", "relation"])
def test_drift_warning_names_only_drifted_columns(ocsvm, read, write_rows, drift):
    rows, new_rows = np.random.default_rng(0).standard_normal((2, 300, 4))
    if drift == "shift":
        new_rows[:, :2] += 2
    else:
        rows[:, 1] = rows[:, 0] + 0.1 * rows[:, 1]
    write_rows("rows.csv", rows)
    write_rows("new.csv", new_rows)
    ocsvm("run rows.csv data.test_path=new.csv --out r --no-report")
    warning = read("r/summary.json")["warnings"]["drift"]
    assert [f"'x{number}'" in warning for number in range(1, 5)] == [True, True, False, False]


def test_diagnostics_anomaly_without_values_warns(ocsvm, read, write_rows):
    write_rows("rows.csv", np.r_[CLEAN, [[np.nan] * 3, [9, 9, 9]]], label=np.arange(402) // 400)
    ocsvm("run rows.csv --out r --no-report")
    assert list(read("r/summary.json")["warnings"]) == ["unscored_anomalies"]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("", "series"),
        ("model.gamma=0.5", "table"),
        ("threshold.rule=boundary", "table"),
        ("model.gamma=0.5 data.kind=series", "series"),
    ],
)
def test_plain_problem_keeps_ordered_rows_a_table(ocsvm, read, write_rows, overrides, expected):
    write_rows("rows.csv", CLEAN.cumsum(axis=0))
    ocsvm(f"run rows.csv data.test_path=rows.csv {overrides} --out r --no-report")
    assert read("r/summary.json")["data"]["kind"] == expected
