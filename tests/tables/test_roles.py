"""Which column is what, when fitting and when scoring."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from ocsvm_cli.config.data import DataConfig
from ocsvm_cli.errors import InputError
from ocsvm_cli.tables.loading import read_table
from ocsvm_cli.tables.table import Table, concatenate_tables


def create_labelled_csv(labels, name="label"):
    return f"x,{name}\n" + "".join(f"{index / 7},{label}\n" for index, label in enumerate(labels))


@pytest.mark.parametrize(
    ("normal", "anomaly"),
    [
        ("0", "1"),
        ("0.0", "1.0"),
        ("False", "TRUE"),
        ("normal", "Anomaly"),
        ("no", "yes"),
        ("n", "o"),
        ("+1", "-1"),
        ("-1", "1"),
        ("benign", "smurf"),
    ],
)
@pytest.mark.parametrize("name", ["label", "Is Anomaly", "Class", "target"])
def test_label_common_conventions_give_anomaly_class(read_content, normal, anomaly, name):
    table = read_content(create_labelled_csv([normal] * 9 + [anomaly, "", anomaly], name))
    assert list(table.columns) == ["x"]
    assert_array_equal(table.labels, [0] * 9 + [1, np.nan, 1])
    assert any("means anomaly" in note for note in table.notes)


def test_label_one_in_majority_means_anomaly(read_content):
    assert_array_equal(read_content(create_labelled_csv("1101")).labels, [1, 1, 0, 1])


def test_anomaly_label_set_overrides_inference(read_content):
    assert_array_equal(
        read_content(create_labelled_csv([1, 1, -1]), anomaly_label="+1").labels, [1, 1, 0]
    )
    assert_array_equal(
        read_content(create_labelled_csv("abc"), label="label", anomaly_label="b").labels, [0, 1, 0]
    )


def test_label_several_anomaly_classes_become_groups(read_content):
    table = read_content(create_labelled_csv(["normal", "dos", "normal", "probe"]))
    assert_array_equal(table.labels, [0, 1, 0, 1])
    assert table.groups.tolist() == ["normal", "dos", "normal", "probe"]


def test_label_test_file_keeps_training_anomaly_class(read_content):
    train = read_content(create_labelled_csv([1, 1, -1]))
    assert_array_equal(
        read_content(create_labelled_csv([-1, -1, 1]), training=train).labels, [1, 1, 0]
    )
    assert_array_equal(
        read_content(create_labelled_csv([0, 0, 1]), training=train).labels, [0, 0, 1]
    )
    assert_array_equal(
        read_content(
            create_labelled_csv([1]), training=read_content(create_labelled_csv([0, 0]))
        ).labels,
        [1],
    )


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        (create_labelled_csv([1, -1]), {"label": "label"}, "data.anomaly_label"),
        (create_labelled_csv(["normal", "anomaly", "nromal"]), {}, "'nromal'"),
        (create_labelled_csv([0, 1]), {"anomaly_label": "2"}, "data.anomaly_label is '2'"),
        (create_labelled_csv([0, 1]), {"label": "truth"}, "no column 'truth', which data.label"),
        (create_labelled_csv([0, 1]), {"label": "label", "columns": ["x", "label"]}, "both name"),
        (create_labelled_csv([0, 1]), {"columns": ["x", "z"]}, "no numeric column 'z'"),
        (create_labelled_csv([0, 1]), {"columns": ["z"]}, "no numeric column 'z'"),
        (
            create_labelled_csv([1, -2], "w"),
            {"weight": "w"},
            "line 3, column 'w': the weight is -2",
        ),
        (
            create_labelled_csv([1, ""], "w"),
            {"weight": "w"},
            "line 3, column 'w': the weight is missing",
        ),
    ],
)
def test_invalid_input_raises_located_error(read_content, content, keys, message):
    with pytest.raises(InputError, match=message):
        read_content(content, **keys)


def test_column_named_y_continuous_is_feature(read_content):
    assert list(read_content(create_labelled_csv([0.5, 2.5], "y")).columns) == ["x", "y"]
    assert list(read_content(create_labelled_csv(np.arange(30) / 4, "y")).columns) == ["x", "y"]
    assert list(read_content(create_labelled_csv([1, 2, 3, 2], "class")).columns) == ["x"]


def test_weight_and_group_columns_are_not_features(read_content):
    table = read_content("x,W,kind\n0.5,2,a\n1.5,0,b\n", weight="w", group="kind")
    assert list(table.columns) == ["x"]
    assert (table.weights.tolist(), table.groups.tolist()) == ([2, 0], ["a", "b"])


def test_counter_shuffled_is_excluded_unless_requested(read_content):
    order = np.random.default_rng(0).permutation(30)
    content = "n,x,flat\n" + "".join(f"{n + 5},{n / 7},3\n" for n in order)
    table = read_content(content)
    assert list(table.columns) == ["x", "flat"]
    assert any("'n' (a counter" in note for note in table.notes)
    assert list(read_content(content, columns=["x", "N"]).columns) == ["x", "n"]


def test_scoring_extra_columns_are_ignored(read_content):
    content = "junk,FLOW RATE,id,other\noops,2.5,7,1\n"
    table = read_content(content, expect=["id", "flow_rate"], label="label", weight="w")
    assert {name: column.tolist() for name, column in table.columns.items()} == {
        "id": [7],
        "flow_rate": [2.5],
    }


def test_scoring_similar_names_stay_distinct(read_content):
    table = read_content("X,x,t-1,t+1\n1,2,3,4\n", expect=["x", "X", "t+1", "t-1"])
    assert table.stack_columns(["x", "X", "t+1", "t-1"]).tolist() == [[2, 1, 4, 3]]
    with pytest.raises(InputError, match="no numeric column 'X'"):
        read_content("x,z\n1,2\n", expect=["x", "X"])


@pytest.mark.parametrize("content", ["a,c\n1,2\n", "c,d\n1,2\n"])
def test_scoring_missing_column_raises(read_content, content):
    with pytest.raises(InputError, match=r"data\.csv has no numeric column .*'b'"):
        read_content(content, expect=["a", "b"])


def test_scoring_all_missing_row_is_kept(read_content):
    assert np.isnan(read_content("a,b\nNA,NA\n", expect=["a", "b"]).stack_columns(["a", "b"])).all()


def test_scoring_without_header_matches_by_position(read_content):
    assert read_content("1.5,2\n", expect=["a", "b"]).stack_columns(["a", "b"]).tolist() == [
        [1.5, 2]
    ]
    train = read_content("1.5,2,0\n2.5,3,1\n", label="column_3")
    assert list(train.columns) == ["column_1", "column_2"]
    for content in ("7,8,0\n", "7,8\n", "p,q\n7,8\n"):
        assert read_content(content, training=train).stack_columns(
            list(train.columns)
        ).tolist() == [[7, 8]]
    for expect in (["a", "b"], ["column_1", "column_2"]):
        with pytest.raises(InputError, match="3 numeric columns, but the model has 2"):
            read_content("1,2,3\n", expect=expect)


def test_inferred_options_conflicting_key_keeps_configured_value():
    config = DataConfig(path="a.csv", decimal="point").merge_inferred_options(
        DataConfig(decimal="comma", tickers=["A"])
    )
    assert (config.path, config.decimal, config.tickers) == (("a.csv",), "point", ("A",))


def test_concatenate_tables_missing_labels_become_unknown():
    first = Table("a", {"x": np.array([1.0, 2.0])}, labels=np.array([0.0, 1.0]))
    both = concatenate_tables([first, Table("b", {"x": np.array([3.0])})]).select_rows(
        np.array([2, 1])
    )
    assert_array_equal([both.columns["x"], both.labels], [[3, 2], [np.nan, 1]])
    with pytest.raises(InputError, match="a, b has no numeric column 'y'"):
        both.stack_columns(["y"])


def test_column_names_with_patterns_stay_literal(read_content):
    header = ["*", "^a.*$", "<script>", "$a_b$", "no", "007"]
    content = ",".join(header) + "\n" + '"1,000",2,3,4,5,6\n' * 400
    for expect in (None, header[::-1]):
        assert read_content(content, expect=expect).stack_columns(header)[-1].tolist() == [
            1000,
            2,
            3,
            4,
            5,
            6,
        ]


def test_level_named_average_is_data(read_content):
    assert len(read_content("rating,x\ngood,1.5\naverage,2\npoor,3\naverage,4\n")) == 4


def test_index_column_unnamed_and_first_is_excluded(read_content):
    lines = "".join(f"{7 * index % 50},{index % 3},{index / 7}\n" for index in range(20))
    assert list(read_content(",a,b\n" + lines).columns) == ["a", "b"]
    assert list(read_content("a,column_1,b\n" + lines).columns) == ["a", "column_1", "b"]


def format_columns(**columns):
    return pl.DataFrame(columns).write_csv()


RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=100).round(3)


def test_text_columns_are_categories_identifiers_or_free_text(read_content):
    content = format_columns(
        x=NOISE,
        protocol=RNG.choice(["tcp", "UDP", "udp ", ""], 100),
        port=RNG.choice([22, 80], 100),
        serial=[f"A-{index}" for index in range(100)],
        message=[f"pump {index} was checked" for index in range(100)],
        shipped=[f"2024-01-{index % 5 + 1:02}" for index in range(100)],
    )
    table = read_content(content, categorical="port")
    assert list(table.columns) == ["x", "protocol", "port"]
    assert sorted(map(str.lower, table.levels["protocol"].values())) == ["tcp", "udp"]
    assert list(table.ids) == ["serial"]
    new = read_content("Port,x,protocol,serial\n80.0,1,icmp,B-1\n", training=table)
    assert table.levels["port"][new.columns["port"][0]] == "80"
    assert list(new.levels["protocol"].values()) == ["icmp"]
    assert new.ids["serial"].tolist() == ["B-1"]


def test_numeric_identifiers_are_copied_and_are_no_features(read_content):
    content = format_columns(
        x=NOISE,
        zip=[f"{code:05}" for code in RNG.choice([1234, 90210], 100)],
        customer_number=RNG.integers(10**5, 10**6, 100),
        floor_number=RNG.integers(1, 9, 100),
        NO=RNG.integers(1, 40, 100),
    )
    table = read_content(content)
    assert list(table.columns) == ["x", "floor_number", "NO"]
    assert list(table.ids) == ["zip", "customer_number"]
    assert set(table.ids["zip"]) == {"01234", "90210"}
    assert list(read_content(content, id="NO").ids) == ["NO"]


def test_rising_column_is_excluded_unless_a_sorted_feature(read_content):
    elapsed = np.cumsum(RNG.integers(0, 20, 100))
    content = format_columns(t=elapsed, uptime=elapsed**3, amount=np.sort(np.exp(NOISE)), x=NOISE)
    assert list(read_content(content).columns) == ["amount", "x"]


def test_second_label_is_no_feature(read_content):
    flags = (np.arange(100) % 9 == 0).astype(int)
    kinds = np.where(flags, "dos", "none")
    content = format_columns(x=NOISE, changepoint=flags[::-1], attack_type=kinds, anomaly=flags)
    table = read_content(content)
    assert list(table.columns) == ["x"]
    assert_array_equal(table.labels, flags)


def test_balanced_labels_give_no_labels_and_a_note(read_content):
    table = read_content("+1 1:0.5\n-1 1:2\n")
    assert table.labels is None
    assert "data.anomaly_label" in table.notes[-1]


def test_stacked_files_share_anomaly_class_and_roles(write_file):
    first = format_columns(x=NOISE[:8], mode=list("aabbaabb"), label=[1] * 7 + [-1])
    second = format_columns(x=NOISE[:3], mode=list("abc"), label=[-1, -1, 1])
    table = read_table([write_file(first), write_file(second, "b.csv")], DataConfig())
    assert table.labels.tolist() == [0] * 7 + [1, 1, 1, 0]
    assert sorted(table.levels["mode"].values()) == ["a", "b", "c"]
    assert table.input_rows.tolist() == [*range(8), *range(3)]


def test_counter_named_in_keep_is_a_column(write_file):
    path = write_file(format_columns(Odometer=np.arange(100) * 2.5, x=NOISE))
    assert list(read_table([path], DataConfig()).columns) == ["x"]
    assert list(read_table([path], DataConfig(), protected_columns=["odometer"]).columns) == [
        "Odometer",
        "x",
    ]


def test_features_with_identifier_like_words_are_kept(read_content):
    columns = {
        "date": np.repeat(np.datetime64("2024-01-01") + np.arange(20).astype("m8[D]"), 5),
        "has_phone": RNG.integers(0, 2, 100),
        "quality_index": RNG.permutation(900)[:100],
        "stock": RNG.permutation(900)[:100],
        "interval": RNG.integers(1, 9, 100),
        "fare_class": RNG.choice(["first", "second"], 100),
        "label": RNG.integers(0, 2, 100),
    }
    assert list(read_content(format_columns(**columns)).columns) == list(columns)[1:-1]


def test_roles_text_that_repeats_the_label_is_no_feature(read_content):
    kinds = ["normal", "normal", "normal", "probe", "normal", "flood"] * 10
    priorities = ["normal", "high", "normal", "high", "normal", "normal"] * 10
    lines = [
        f"{index * 7 % 11},{kind},{priority},{int(kind != 'normal')}"
        for index, (kind, priority) in enumerate(zip(kinds, priorities, strict=True))
    ]
    assert list(read_content("\n".join(["x,kind,priority,label", *lines])).columns) == [
        "x",
        "priority",
    ]


def test_roles_single_long_text_column_is_a_category(read_content):
    table = read_content("\n".join(["status", *["ok", "retry", "ok", "FAIL"] * 200]))
    assert (len(table), list(table.levels)) == (800, ["status"])


def format_csv(**columns):
    rows = zip(*columns.values(), strict=True)
    return "\n".join(",".join(map(str, row)) for row in [columns, *rows])


MEASUREMENTS = np.random.default_rng(0).normal(size=200).round(3)
INDICES = np.arange(200)


def test_confirmed_column_is_parsed_and_is_no_feature_or_label(read_content):
    content = format_csv(x=MEASUREMENTS, is_fraud=["1", "0", "yes", "FALSE", "1.0", *[""] * 195])
    table = read_content(content, confirmed="is_fraud")
    assert (list(table.columns), table.labels) == (["x"], None)
    assert_array_equal(table.select_rows(slice(6)).confirmed, [1, 0, 1, 0, 1, np.nan])


@pytest.mark.parametrize("cell", ["2", "-1", "maybe"])
def test_confirmed_column_other_value_raises_with_line(read_content, cell):
    with pytest.raises(InputError, match=f"line 3, column 'seen': data.confirmed .* not '{cell}'"):
        read_content(f"x,seen\n1.5,1\n2.5,{cell}\n3.5,\n", confirmed="seen")


@pytest.mark.parametrize("mark", ["1", "yes", "-1"])
def test_label_on_few_rows_and_otherwise_blank_marks_anomalies(read_content, mark):
    table = read_content(format_csv(x=MEASUREMENTS, is_fraud=[mark] * 5 + [""] * 195))
    assert_array_equal(table.labels, [1] * 5 + [np.nan] * 195)
    assert "data.confirmed" in table.notes[-1]


def test_label_beside_two_level_text_named_fault_is_found(read_content):
    fault, fraud = np.where(INDICES % 3, "Holder", "Third Party"), (INDICES % 20 == 0) * 1
    table = read_content(format_csv(x=MEASUREMENTS, Fault=fault, FraudFound_P=fraud))
    assert ("FraudFound_P" in table.columns, table.labels.sum()) == (False, 10)


@pytest.mark.parametrize("names", [("TWF", "HDF"), ("tool_failure", "heat_failure")])
def test_failure_modes_that_cover_label_are_excluded(read_content, names):
    modes = {names[0]: (INDICES % 20 == 0) * 1, names[1]: (INDICES % 20 == 10) * 1}
    failure, valve = (INDICES % 10 == 0) * 1, (INDICES % 7 == 0) * 1
    table = read_content(format_csv(x=MEASUREMENTS, **modes, valve=valve, machine_failure=failure))
    assert (list(table.columns), table.labels.sum()) == (["x", "valve"], 20)


def test_rare_flag_within_label_stays_feature(read_content):
    content = format_csv(
        x=MEASUREMENTS, land=(INDICES % 40 == 0) * 1, label=(INDICES % 10 == 0) * 1
    )
    assert list(read_content(content).columns) == ["x", "land"]


def test_context_is_inferred_by_name_in_series_only(read_content):
    columns = {
        "holiday_sales": MEASUREMENTS,
        "is_holiday": (INDICES % 9 == 0) * 1,
        "shift": INDICES % 3,
    }
    content = format_csv(date=np.datetime64("2024-01-01") + INDICES, **columns)
    assert read_content(content).context_columns == ("is_holiday",)
    assert read_content(format_csv(**columns)).context_columns == ()
    table = read_content(content, context="Shift", columns="holiday_sales")
    assert (list(table.columns), table.context_columns) == (["holiday_sales", "shift"], ("shift",))
    with pytest.raises(InputError, match=r"data\.context"):
        read_content(content, context="absent")


def test_undated_rows_are_series_if_serially_dependent_and_not_sorted(read_content):
    wave = np.sin(INDICES / 5) + MEASUREMENTS / 10
    table = read_content(format_csv(step=INDICES, x=wave))
    assert (table.is_series, table.dates, table.inferred_options.kind) == (True, None, "series")
    assert not read_content(format_csv(x=wave), kind="table").is_series
    assert not read_content(format_csv(x=MEASUREMENTS)).is_series
    assert read_content(format_csv(x=MEASUREMENTS), kind="series").is_series
    assert not read_content(format_csv(x=MEASUREMENTS + 9 * (INDICES // 70))).is_series
    size = np.sort(MEASUREMENTS)
    assert not read_content(format_csv(size=size, cost=size + MEASUREMENTS / 99)).is_series


def test_utc_offsets_follow_clock_change(read_content):
    table = read_content("time,x\n2024-03-31 01:30+01:00,1\n2024-03-31 03:30:00.5+02:00,2\n")
    assert table.utc_offsets.tolist() == [3600, 7200]


@pytest.mark.parametrize("labels", [0 * INDICES, 0 * INDICES + 1, (INDICES % 4 > 0) * 1])
def test_flag_stays_feature_where_anomalies_are_no_minority(read_content, labels):
    flags = (labels == labels[0]) * (INDICES % 5 > 0) * 1
    content = format_csv(x=MEASUREMENTS, valve=flags, label=labels)
    assert list(read_content(content).columns) == ["x", "valve"]


@pytest.mark.parametrize("unreviewed", ["", "0"])
def test_undeclared_confirmed_column_is_no_feature(read_content, unreviewed):
    content = format_csv(x=MEASUREMENTS, confirmed=["1", "0", "1", *[unreviewed] * 197])
    table = read_content(content)
    assert (list(table.columns), table.labels, table.confirmed) == (["x"], None, None)
    assert "data.confirmed" in table.notes[-1]
    assert list(read_content(content, columns=["x", "confirmed"]).columns) == ["x", "confirmed"]


def test_count_named_confirmed_is_a_feature(read_content):
    content = format_csv(x=MEASUREMENTS, confirmed=INDICES * 7 % 31)
    assert list(read_content(content).columns) == ["x", "confirmed"]


def test_stacked_files_with_reordered_columns_share_roles(write_file):
    first = format_columns(x=NOISE[:8], mode=list("aabbaabb"))
    second = format_columns(mode=list("abc"), x=NOISE[:3])
    table = read_table([write_file(first), write_file(second, "b.csv")], DataConfig())
    assert sorted(table.levels["mode"].values()) == ["a", "b", "c"]


def test_group_rows_gives_sorted_entities_and_none_without_rows():
    table = Table("a", {"x": np.zeros(3)}, entities=np.array(["b", "a", "b"]))
    groups = {name: rows.tolist() for name, rows in table.group_rows().items()}
    assert list(groups.items()) == [("a", [1]), ("b", [0, 2])]
    assert table.select_rows(slice(0)).group_rows() == {}


def test_second_label_of_training_is_not_the_label_of_a_later_file(read_content):
    flags = (INDICES % 9 == 0) * 1
    training = read_content(format_csv(x=MEASUREMENTS, anomaly=flags, changepoint=flags[::-1]))
    later = read_content(format_csv(x=MEASUREMENTS, changepoint=flags), training=training)
    assert later.labels is None
