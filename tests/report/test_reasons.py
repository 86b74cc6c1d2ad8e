import json
import math
import re
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl
import pytest

from ocsvm_cli.config.features import Feature, FeatureKind
from ocsvm_cli.features.prices import MIN_VOLATILITY
from ocsvm_cli.reasons.feature_units import get_quantity
from ocsvm_cli.reasons.text import describe_number, describe_values

NUMBER = r"[-+]?\d[\d.]*(?:e[-+]\d+)?"


def create_feature(kind, name="x", window=None):
    column = ("High", "Low") if kind == "range" else ("x",)
    return Feature(kind=kind, column=column, name=name, window=window)


@pytest.mark.parametrize(
    ("feature", "value", "reference", "expected"),
    [
        (create_feature("value"), 6.1, 2.4, "x high at 6.1 (nearest normal 2.4)"),
        (create_feature("value"), 12345.6, 1e-9, "x high at 12346 (nearest normal 0)"),
        (
            create_feature("surge"),
            0,
            math.log(2),
            "x low at 1× its 20-row level or less (nearest normal 2×)",
        ),
        (create_feature("value"), 5e9, 2.4, "x high at 5000000000 (nearest normal 2.4)"),
        (create_feature("value"), 100.01, 100.02, "x low at 100.01 (nearest normal 100.02)"),
        (create_feature("value"), math.inf, 2, "x is infinity"),
        (create_feature("value"), 101.5, 102.5, "x low at 101.5 (nearest normal 102.5)"),
        (
            create_feature("robust_volatility"),
            math.log(0.01883),
            math.log(0.01725),
            "x 20-row trimmed volatility high at 1.9% (nearest normal 1.7%)",
        ),
        (
            create_feature("volatility"),
            math.log(MIN_VOLATILITY),
            math.log(0.01),
            "x 20-row volatility low at 0% (nearest normal 1.0%)",
        ),
        (create_feature("log"), math.log(75), math.log(22), "x high at 75 (nearest normal 22)"),
        (
            create_feature("return"),
            math.log(0.88),
            math.log(0.983),
            "x fell 12.0% (nearest normal -1.7%)",
        ),
        (
            create_feature("return"),
            math.log(0.99),
            math.log(0.95),
            "x fell only 1.0% (nearest normal -5.0%)",
        ),
        (create_feature("return"), 0, math.log(1.05), "x unchanged (nearest normal +5.0%)"),
        (
            create_feature("return", "x 5-day return", 5),
            math.log(1.5),
            0,
            "x rose 50.0% in 5 days (nearest normal 0%)",
        ),
        (
            Feature(kind="seasonal", column="x", name="x deviation", period="week", window=50),
            -40,
            2,
            "x is 40 below its time-of-week median, as a 50-row mean (nearest normal +2)",
        ),
        (create_feature("difference", "jump"), -3, 1, "jump: x fell 3 (nearest normal +1)"),
        (
            create_feature("volatility", "x 20-day log volatility"),
            math.log(0.045),
            math.log(0.012),
            "x 20-day volatility high at 4.5% (nearest normal 1.2%)",
        ),
        (
            create_feature("surge"),
            math.log(3),
            0,
            "x high at 3× its 20-row level (nearest normal 1×)",
        ),
        (
            create_feature("range", "High/Low log range"),
            math.log(math.log(1.1)),
            math.log(math.log(1.02)),
            "High/Low range high at 10.0% (nearest normal 2.0%)",
        ),
    ],
)
def test_reason_is_in_units_of_column(feature, value, reference, expected):
    assert describe_number(get_quantity(feature), value, reference) == expected


@pytest.mark.parametrize("kind", ["value", "log", "volatility", "surge"])
def test_reason_direction_agrees_with_displayed_numbers(kind):
    random = np.random.default_rng(0)
    for _ in range(500):
        value = random.normal() * 10 ** random.uniform(-3, 1)
        reference = value + random.normal() * 10 ** random.uniform(-9, 1)
        text = describe_number(get_quantity(create_feature(kind)), value, reference)
        pattern = rf"(high|low) at ({NUMBER}).*normal ({NUMBER})"
        direction, shown_value, shown_reference = re.search(pattern, text).groups()
        assert np.sign(float(shown_value) - float(shown_reference)) == np.sign(value - reference)
        assert (direction == "high") == (value > reference)


def compute_percent_volatility(prices, trim):
    returns = np.sort(np.diff(np.log(prices[-21:])))
    return 100 * returns[trim : len(returns) - trim].std(ddof=1)


def compute_volatility_ratio(prices):
    stops = range(max(len(prices) - 255, 21), len(prices) + 1)
    variances = np.square([compute_percent_volatility(prices[:stop], 1) for stop in stops])
    return max(np.sqrt(variances[-1] / variances.mean()), 0.6)


def compute_volume_ratio(volumes):
    return volumes[-1] / np.exp(np.log(volumes[-21:-1]).mean())


EXPECTED_AMOUNTS = [
    ({"kind": "value"}, lambda x: x[-1]),
    ({"kind": "log"}, lambda x: x[-1]),
    ({"kind": "lag", "window": 2}, lambda x: x[-3]),
    ({"kind": "difference"}, lambda x: x[-1] - x[-2]),
    ({"kind": "return", "window": 5}, lambda x: 100 * (x[-1] / x[-6] - 1)),
    ({"kind": "price_return"}, lambda x: 100 * (x[-1] / x[-2] - 1)),
    ({"kind": "price_move"}, lambda x: 100 * (x[-1] / x[-2] - 1)),
    ({"kind": "volatility_rise"}, compute_volatility_ratio),
    ({"kind": "range", "column": ["x", "low"]}, lambda x: 100 * (x[-1] / 50 - 1)),
    ({"kind": "volatility"}, lambda x: compute_percent_volatility(x, 0)),
    ({"kind": "robust_volatility"}, lambda x: compute_percent_volatility(x, 1)),
    ({"kind": "volume"}, compute_volume_ratio),
    ({"kind": "surge"}, lambda x: max(compute_volume_ratio(x), 1)),
    ({"kind": "volume_spike"}, lambda x: x[-1] / x[-71:-1].max()),
    ({"kind": "mean", "trim": 1}, lambda x: np.sort(x[-10:])[1:-1].mean()),
    ({"kind": "std"}, lambda x: x[-10:].std(ddof=1)),
    ({"kind": "seasonal", "period": "day"}, lambda x: x[-1] - np.median(x[-25::-24][:7])),
]
"""For each feature kind: a feature, and its amount from the column's values up to the row."""


def test_expected_amounts_cover_every_feature_kind():
    assert {feature["kind"] for feature, _ in EXPECTED_AMOUNTS} == set(get_args(FeatureKind))


@pytest.mark.parametrize(
    ("feature", "compute_amount"), EXPECTED_AMOUNTS, ids=[f["kind"] for f, _ in EXPECTED_AMOUNTS]
)
def test_reason_amount_equals_value_computed_from_file(ocsvm, write_rows, feature, compute_amount):
    values = 100 * np.exp(np.random.default_rng(0).standard_t(4, 600) * 0.02)
    times = (np.datetime64("2024-01-01T00:00") + 60 * np.arange(600)).astype(str)
    write_rows("rows.csv", np.c_[values, np.full(600, 50)], ["x", "low"], time=times)
    config = {"data": {"path": "rows.csv"}, "features": [{"column": "x"} | feature]}
    Path("config.yaml").write_text(json.dumps(config))
    ocsvm("run config.yaml threshold.rate=0.1 baselines=[] --out r --no-report")
    flagged = pl.read_csv("r/scores.csv", infer_schema_length=None).filter(flag=1)
    assert flagged.height >= 10
    pattern = rf"(high at|low at|rose|fell)( only)? ({NUMBER}).*normal ({NUMBER})"
    for row, text in flagged["row", "reason"].rows():
        reason = re.sub(r"is (.*) below", r"fell \1", re.sub(r"is (.*) above", r"rose \1", text))
        verb, is_smaller, amount, reference = re.search(pattern, reason).groups()
        value = -float(amount) if verb == "fell" else float(amount)
        last_digit = 10.0 ** -len(amount.partition(".")[2])
        assert value == pytest.approx(compute_amount(values[: row + 1]), abs=0.501 * last_digit)
        assert (value > float(reference)) == ((verb in ("high at", "rose")) != bool(is_smaller))


def test_reason_of_repeated_crash_compares_with_ordinary_days(ocsvm, write_rows):
    returns = np.random.default_rng(0).normal(0, 0.01, 1200)
    returns[[300, 500, 700]], returns[1100] = np.log(0.94), np.log(0.945)
    dates = np.busday_offset("2020-01-01", np.arange(1200)).astype(str)
    write_rows("prices.csv", 100 * np.exp(returns.cumsum())[:, None], ["Close"], Date=dates)
    ocsvm("run prices.csv --out r --no-report")
    reason = pl.read_csv("r/scores.csv", infer_schema_length=None)["reason"][1100]
    assert re.fullmatch(r"Close fell 5\.5% \(nearest normal -[12]\.\d%\)", reason)


def test_reason_of_damped_return_shows_true_move(ocsvm, write_rows):
    prices = 100 * np.exp(np.random.default_rng(0).normal(0, 0.0005, (400, 1)).cumsum(axis=0))
    minutes = np.arange(400) + 1000 * (np.arange(400) >= 300)  # a night before row 300
    prices[300:] *= 0.9 * prices[299] / prices[300]
    prices[398:] = [[90], [-37.5]]
    write_rows(
        "bars.csv",
        prices,
        ["Close"],
        time=(np.datetime64("2024-01-02T10:00") + minutes).astype(str),
    )
    ocsvm("run bars.csv --out r --no-report")
    reasons = pl.read_csv("r/scores.csv")["reason"]
    assert "Close fell 10.0% (" in reasons[300]
    assert "Close fell from 90 to -37.5" in reasons[399]


def test_reason_names_unseen_category_and_nearest_normal_level(ocsvm, write_rows):
    rows = np.random.default_rng(0).standard_normal((300, 2))
    write_rows("train.csv", rows, protocol=["tcp"] * 298 + ["udp"] * 2)
    write_rows("new.csv", np.zeros((2, 2)), protocol=["tcp", "icmp"])
    ocsvm("run train.csv data.test_path=new.csv --out r --no-report")
    assert pl.read_csv("r/scores.csv")["reason"].to_list() == [
        None,
        "protocol is 'icmp', unseen in training (nearest normal 'tcp')",
    ]


def test_describe_values_equals_describe_number_for_each_pair():
    random, quantity = np.random.default_rng(0), get_quantity(create_feature("value"))
    special = [0.0, -0.0, 1e-9, 2.345, 999.5, 999.7, 1000, 1e15, -1e300, np.inf, np.nan]
    values = random.normal(size=3000) * 10 ** random.uniform(-8, 17, 3000)
    references = values * (1 + random.normal(size=3000) * 10 ** random.uniform(-17, 1, 3000))
    values = np.r_[values, np.repeat(special, 9)]
    references = np.r_[references, np.tile(special[:9], len(special))]
    pairs = zip(values.tolist(), references.tolist(), strict=True)
    expected = [describe_number(quantity, *pair) for pair in pairs]
    assert describe_values(quantity, values, references) == expected
