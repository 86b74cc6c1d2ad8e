import numpy as np
import polars as pl


def test_review_file_features_with_reserved_names_get_a_prefix(ocsvm, read):
    names = {"score": "input_score", "row": "input_input_row", "reason": "input_reason"}
    names |= {"level": "level", "input_score": "input_input_score"}
    rows = pl.DataFrame(np.random.default_rng(0).standard_normal((100, 5)), list(names))
    rows.write_csv("rows.csv")
    ocsvm(f"run rows.csv data.columns={','.join(names)} --out r --no-report")
    review = read("r/review.csv")
    assert review.select(names.values()).rows() == rows[review["row"]].rows()
