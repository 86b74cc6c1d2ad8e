"""The training and test rows of a config, and digests that detect changes to them."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import InputError
from ocsvm_cli.experiment.review import apply_review
from ocsvm_cli.features.resolution import list_required_columns
from ocsvm_cli.files import hash_json
from ocsvm_cli.pipeline import create_feature_plan
from ocsvm_cli.tables.split import split_table
from ocsvm_cli.tables.table import Table
lazy from ocsvm_cli.tables.loading import read_table
lazy from ocsvm_cli.tables.synthetic import generate_tables


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows of one experiment."""

    train: Table
    test: Table | None
    """None where the training rows are scored."""
    unsplit: Dataset | None = None
    """The rows as read, if `data.split` has divided them."""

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


def load_dataset(config: Config) -> Dataset:
    """Read or generate the rows of `config`, and apply its `data.split`."""
    return split_dataset(load_unsplit_dataset(config), config)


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
    return Dataset(train, test) if config.data.split else _create_dataset(train, test)


def _create_dataset(train: Table, test: Table | None, unsplit: Dataset | None = None) -> Dataset:
    """Metrics leave the confirmed rows out, so the scored rows lose their labels there."""
    scored = train if test is None else test
    if scored.labels is not None and scored.confirmed is not None:
        scored = replace(scored, labels=np.where(np.isnan(scored.confirmed), scored.labels, np.nan))
    return Dataset(scored, None) if test is None else Dataset(train, scored, unsplit)


def split_dataset(unsplit: Dataset, config: Config) -> Dataset:
    """Apply the `data.split` of `config`, if it has one, with its seed."""
    if config.data.split is None:
        return unsplit
    if unsplit.test is not None:
        key = "data.test_path" if config.data.test_path else "synthetic.groups"
        raise InputError(f"data.split and {key} both define the test rows. Keep one of them.")
    return _create_dataset(*split_table(unsplit.train, config.data.split, config.seed), unsplit)


class DatasetCache:
    """The unsplit data sets of a run, so that each is read once for all of its trials."""

    def __init__(self) -> None:
        self._entries: dict[str, Dataset | InputError] = {}

    def add_dataset(self, config: Config, dataset: Dataset) -> None:
        """Store `dataset` as the result of `load_dataset(config)`."""
        self._entries[_hash_data_settings(config)] = dataset.unsplit or dataset

    def load_files(self, config: Config) -> Dataset | None:
        """Return the unsplit rows of `config`, or None if it reads no file."""
        if not (config.data.path or config.data.test_path):
            return None
        if (key := _hash_data_settings(config)) not in self._entries:
            try:
                self._entries[key] = load_unsplit_dataset(config)
            except InputError as error:
                self._entries[key] = error
        if isinstance(entry := self._entries[key], InputError):
            raise InputError(str(entry))
        return entry


def _hash_data_settings(config: Config) -> str:
    keys = {"features"} if config.data.path else {"features", "synthetic", "seed"}
    return hash_json(config.data.model_dump(exclude={"split"}), config.model_dump(include=keys))
