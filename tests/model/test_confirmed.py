"""Confirmed rows, in Python and through the review file."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.false_alarms import measure_false_alarms
from ocsvm_cli import OneClassSVM
from ocsvm_cli.errors import InputError


def draw_two_kinds(seed):
    """Return rows, and their kinds: 1 and 2 are shifted by 3σ, each in a column of its own."""
    kinds = np.repeat([1, 2, 0], [40, 40, 920])
    rows = np.random.default_rng(seed).standard_normal((1000, 8))
    return rows + 3.0 * (kinds[:, None] == np.arange(1, 9)), kinds


def confirm_rows(row_count, anomalies=(), normal_rows=()):
    confirmed = np.full(row_count, np.nan)
    confirmed[list(anomalies)], confirmed[list(normal_rows)] = 1, 0
    return confirmed


@pytest.mark.parametrize(("anomalies", "max_loss"), [(range(5), 0.03), ([0, 1, 2, 3, 999], 0.05)])
def test_confirmed_anomalies_raise_their_kind_and_spare_another(anomalies, max_loss):
    """Row 999 is normal, so its label is wrong."""
    gains, losses = [], []
    for seed in range(3):
        (rows, _), (new_rows, kinds) = draw_two_kinds(seed), draw_two_kinds(seed + 10)
        before, after = (
            OneClassSVM().fit(rows, confirmed=confirmed).anomaly_score(new_rows)
            for confirmed in (None, confirm_rows(1000, anomalies))
        )
        same, other = kinds != 2, kinds != 1
        precisions = [average_precision_score(kinds[same], s[same]) for s in (before, after)]
        aucs = [roc_auc_score(kinds[other] > 0, s[other]) for s in (before, after)]
        gains.append(precisions[1] - precisions[0])
        losses.append(aucs[0] - aucs[1])
    assert np.mean(gains) > 0.25
    assert np.mean(losses) <= max_loss


def test_confirmed_anomalies_leave_fit_and_reference_and_are_flagged():
    rows, _ = draw_two_kinds(0)
    detector = OneClassSVM().fit(rows, confirmed=confirm_rows(1000, [0, 1, 999]))
    assert not detector.alpha_[[0, 1, 999]].any()
    assert detector.p_value(rows[[0, 1, 999]]) == pytest.approx(1 / 998)


def test_confirmed_normal_rows_clear_their_like_and_no_outlier():
    rows = np.random.default_rng(0).standard_normal((1000, 4))
    rows[:30] = 7 + 0.5 * rows[:30]
    rows[-2:] = [[0, -8, 0, 0], [40, 40, 40, 40]]
    assert (OneClassSVM().fit_predict(rows)[:30] == -1).all()
    predictions = OneClassSVM().fit_predict(rows, confirmed=confirm_rows(1000, [], range(3)))
    assert (predictions[:30] == 1).all()
    assert (predictions[-2:] == -1).all()


@pytest.mark.parametrize("name", ["gaussian", "skewed", "counts", "duplicates", "missing"])
def test_p_values_with_confirmed_rows_hold_rate(name):
    results = [measure_false_alarms(name, 500, seed, with_review=True) for seed in range(5)]
    assert 0.025 < np.mean(results, axis=0)[0] < 0.07


def test_fit_ignores_y_and_blank_labels():
    rows, kinds = draw_two_kinds(0)
    labelled = OneClassSVM().fit(rows, kinds > 0, confirmed=[None] * 1000)
    assert (labelled.anomaly_score(rows) == OneClassSVM().fit(rows).anomaly_score(rows)).all()


@pytest.mark.parametrize(
    ("confirmed", "message"),
    [([-1] * 50, "-1 at index 0"), ([1, 0], r"shape \(2,\)"), (["yes"] * 50, "yes")],
)
def test_fit_invalid_confirmed_raises(confirmed, message):
    with pytest.raises(InputError, match=message):
        OneClassSVM().fit(draw_two_kinds(0)[0][:50], confirmed=confirmed)


def write_shuffled(write_rows, path, seed, **extra):
    rows, kinds = draw_two_kinds(seed)
    order = np.random.default_rng(seed).permutation(1000)
    labels = 1 * (kinds[order] == 1)
    write_rows(path, rows[order], label=labels, **{k: f(labels) for k, f in extra.items()})
    return labels


def test_run_confirmed_column_is_learnt_stored_and_left_out_of_metrics(ocsvm, read, write_rows):
    def confirm_five_rows(labels):
        return confirm_rows(1000, np.flatnonzero(labels)[:5])

    labels = write_shuffled(write_rows, "rows.csv", 0, checked=confirm_five_rows)
    ocsvm("run rows.csv data.confirmed=checked --out r --no-report")
    scores, is_open = read("r/scores.csv"), np.isnan(confirm_five_rows(labels))
    expected = average_precision_score(labels[is_open], scores["score"].filter(is_open))
    assert read("r/summary.json")["metrics"]["ocsvm"]["average_precision"] == pytest.approx(
        expected
    )
    resembling = scores["reason"].str.contains("resembles a confirmed anomaly").fill_null(False)
    assert resembling.sum() > 15
    assert labels[resembling].mean() > 0.6
    ocsvm("score r/model.ocsvm rows.csv --out again.csv")
    assert read("again.csv").equals(scores)


@pytest.mark.parametrize("keys", ["", "data.test_path=new.csv"])
def test_review_file_is_learnt_and_carries_answers(ocsvm, read, write_rows, keys):
    labels = write_shuffled(write_rows, "rows.csv", 0)
    labels = write_shuffled(write_rows, "new.csv", 1) if keys else labels
    ocsvm(f"run rows.csv {keys} --out r1 --no-report")
    first = read("r1/review.csv")
    assert first["confirmed"].is_null().all()
    assert first["row"].to_list()[:20] == read("r1/tables/top_anomalies.csv")["row"].to_list()
    first.with_columns(confirmed=labels[first["row"]]).write_csv("r1/review.csv", separator=";")
    ocsvm(f"run rows.csv {keys} --out r1 --no-report")  # which must keep the answers
    ocsvm(f"run rows.csv {keys} data.review=r1/review.csv --out r2 --no-report")
    second = read("r2/review.csv")
    is_open = pl.col("confirmed").is_null()
    assert set(second.filter(~is_open)["row"]) == set(first["row"])
    next_by_score = read("r1/scores.csv").sort("score", descending=True)["row"][30:60]
    assert labels[second.filter(is_open)["row"]].sum() > labels[next_by_score].sum() + 5


def test_review_file_of_other_data_or_with_other_values_is_refused(ocsvm, read, write_rows):
    write_shuffled(write_rows, "rows.csv", 0)
    write_shuffled(write_rows, "other.csv", 1)
    ocsvm("run rows.csv --out r --no-report")
    read("r/review.csv").with_columns(confirmed=pl.lit("maybe")).write_csv("maybe.csv")
    for arguments, message in {
        "other.csv data.review=r/review.csv": "30 of the 30 rows of r/review.csv are not in other",
        "rows.csv data.review=maybe.csv": "line 2",
        "rows.csv data.review=other.csv": "needs the columns 'confirmed' and 'row_key'",
        "rows.csv data.review=r/review.csv data.kind=series": "confirmed rows are for tables",
    }.items():
        assert message in ocsvm(f"run {arguments} --out refused --no-report", status=2).err


def test_answers_on_the_test_rows_of_a_split_are_learnt(ocsvm, read, write_rows):
    labels = write_shuffled(write_rows, "rows.csv", 0)
    ocsvm("run rows.csv data.split.train=0.5 --out r1 --no-report")
    review = read("r1/review.csv")
    answers = labels[read("r1/scores.csv")["input_row"].gather(review["row"])]
    review.with_columns(confirmed=answers).write_csv("answers.csv")
    ocsvm("run rows.csv data.split.train=0.5 data.review=answers.csv --out r2 --no-report")
    assert f"rows: {int(answers.sum())} anomalous" in " ".join(read("r2/summary.json")["notes"])
    assert read("r2/review.csv")["confirmed"].count() == len(review)


def test_score_refuses_a_review_file(ocsvm, write_rows):
    write_shuffled(write_rows, "rows.csv", 0)
    ocsvm("run rows.csv --out r --no-report")
    result = ocsvm("score r/model.ocsvm rows.csv data.review=r/review.csv", status=2)
    assert "Pass it to `ocsvm fit`" in result.err


def test_review_file_without_rows_gets_a_note(ocsvm, read, write_rows):
    write_shuffled(write_rows, "rows.csv", 0)
    pl.DataFrame(schema=["confirmed", "row_key"]).write_csv("empty.csv")
    ocsvm("run rows.csv data.review=empty.csv --out r --no-report")
    assert "has no answers yet" in " ".join(read("r/summary.json")["notes"])


def test_notes_count_the_confirmed_rows_of_each_entity(ocsvm, read):
    rows = pl.DataFrame(draw_two_kinds(0)[0][:200]).with_columns(
        site=np.tile(["A", "B"], 100), checked=confirm_rows(200, [0, 1, 3])
    )
    rows.write_csv("rows.csv")
    ocsvm("run rows.csv data.entity=site data.confirmed=checked --out r --no-report")
    notes = read("r/summary.json")["notes"]
    for site, count in (("A", 1), ("B", 2)):
        assert any(f"Entity '{site}'" in note and f"{count} anomalous" in note for note in notes)


def test_answer_does_not_apply_to_equal_rows_of_another_entity(ocsvm, read):
    """The value 9 is an anomaly at site A, and usual at site B."""
    rng = np.random.default_rng(0)
    values = np.r_[9, rng.integers(0, 4, 199), rng.integers(8, 10, 200)]
    pl.DataFrame({"site": np.repeat(["A", "B"], 200), "x": values}).write_csv("rows.csv")
    ocsvm("run rows.csv data.entity=site --out r1 --no-report")
    read("r1/review.csv").filter(row=0).with_columns(confirmed=1).write_csv("answers.csv")
    ocsvm("run rows.csv data.entity=site data.review=answers.csv --out r2 --no-report")
    assert read("r2/scores.csv").filter(flag=1)["row"].to_list() == [0]
