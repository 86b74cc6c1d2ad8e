"""The training and test rows of a config, and digests that detect changes to them."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import InputError
from ocsvm_cli.features.resolution import list_required_columns
from ocsvm_cli.files import hash_json
from ocsvm_cli.pipeline import create_feature_plan
from ocsvm_cli.tables.split import split_table
from ocsvm_cli.tables.table import Table
lazy from ocsvm_cli.experiment.review import apply_review
lazy from ocsvm_cli.tables.loading import read_table
lazy from ocsvm_cli.tables.synthetic import generate_tables


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows of one experiment."""

    train: Table
    test: Table | None
    """None where the training rows are scored."""
    unsplit: Dataset | None = None
    """The rows as read, before any `data.split`."""

    @property
    def scored(self) -> Table:
        return self.train if self.test is None else self.test

    @cached_property
    def digest(self) -> str:
        """A SHA-256 digest of every value that can affect a result."""
        content = hashlib.sha256()
        for table in (self.train, self.test):
            if table is None:
                continue
            roles = (table.dates, table.labels, table.weights, table.groups, table.entities)
            header = [*table.columns, sorted(table.levels), *(role is None for role in roles)]
            content.update(repr(header).encode())
            for values in (*table.columns.values(), *roles, table.confirmed):
                if values is not None:
                    is_text = np.asarray(values).dtype.kind in "OTU"
                    content.update(repr(values.tolist()).encode() if is_text else values.tobytes())
        return content.hexdigest()


def load_dataset(config: Config, unsplit: Dataset | None = None) -> Dataset:
    """Apply the `data.split` of `config` to `unsplit`, which by default is read or generated."""
    unsplit = unsplit or load_unsplit_dataset(config)
    train, test = unsplit.train, unsplit.test
    if config.data.split is not None:
        if test is not None:
            key = "data.test_path" if config.data.test_path else "synthetic.groups"
            raise InputError(f"data.split and {key} both define the test rows. Keep one of them.")
        train, test = split_table(train, config.data.split, config.seed)
    scored = train if test is None else test
    if scored.labels is not None and scored.confirmed is not None:
        # Metrics leave the confirmed rows out.
        scored = replace(scored, labels=np.where(np.isnan(scored.confirmed), scored.labels, np.nan))
    return Dataset(scored, None, unsplit) if test is None else Dataset(train, scored, unsplit)


def load_unsplit_dataset(config: Config) -> Dataset:
    """Read or generate the rows of `config`, without its `data.split`."""
    if config.benchmark is not None:
        raise InputError(
            "This config is a benchmark of several data sets. Run it with `ocsvm benchmark`."
        )
    if config.data.path or config.synthetic is None:
        named_columns = () if config.features == "auto" else list_required_columns(config.features)
        # The plain problem and confirmed rows are about independent rows, whatever their order.
        is_plain = config.model.given_gamma is not None or config.threshold.rule == "boundary"
        is_table = is_plain or bool(config.data.confirmed or config.data.review)
        train = read_table(
            config.data.path, config.data, None, named_columns, infers_order=not is_table
        )
        test = None
    else:
        train, test = generate_tables(config.synthetic, config.seed)
    if config.data.test_path:
        columns = list_required_columns(create_feature_plan(train, config).feature_specs)
        options = config.data.merge_inferred_options(train.inferred_options)
        test = read_table(config.data.test_path, options, train.schema.require_columns(columns))
    if config.data.review or train.confirmed is not None:
        if (plan := create_feature_plan(train, config)).kind != "table":
            raise InputError(
                f"{train.source} is a time series, and confirmed rows are for tables. If its rows "
                "are independent, set data.kind=table; to end an alert, use `ocsvm accept`."
            )
        if config.data.review:
            columns = list_required_columns(plan.feature_specs)
            train, test = apply_review(config.data.review, train, test, columns)
    return Dataset(train, test)


def hash_data_settings(config: Config) -> str:
    """Return a digest of the keys that `load_unsplit_dataset` depends on."""
    keys = {"features"} if config.data.path else {"features", "synthetic", "seed"}
    return hash_json(config.data.model_dump(exclude={"split"}), config.model_dump(include=keys))
