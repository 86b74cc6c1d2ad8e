"""Running trials on a Dask cluster."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

lazy import distributed

from ocsvm_cli.errors import FitError, InputError
from ocsvm_cli.experiment.dataset import Dataset
from ocsvm_cli.experiment.trials.results import TrialResult, create_failure
from ocsvm_cli.experiment.trials.trial import Trial, run_trial
from ocsvm_cli.version import __version__

CONNECT_TIMEOUT_SECONDS = 15


def run_on_cluster(address: str, trials: Sequence[Trial]) -> Iterator[tuple[int, TrialResult]]:
    """Yield each trial's index and result, in order of completion. Each data set is sent once."""
    with _connect_client(address) as client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_SECONDS)
        except TimeoutError:
            raise InputError(f"The Dask scheduler at {address} has no workers.") from None
        datasets = {id(trial.unsplit): trial.unsplit for trial in trials}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # As a task's argument the data stay with the scheduler, and so outlive every worker.
            # Scattered data do not: Dask drops their replicas, even after a broadcast.
            dataset_futures = {
                key: client.submit(_load_argument, dataset, pure=False)
                for key, dataset in datasets.items()
            }
            futures = client.map(
                _run_on_worker,
                [replace(trial, unsplit=None) for trial in trials],
                [dataset_futures[id(trial.unsplit)] for trial in trials],
                client_version=__version__,
                pure=False,
            )
        indices = {future: index for index, future in enumerate(futures)}
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                error = future.exception()
                result = create_failure(f"On the cluster: {error}") if error else future.result()
            except CancelledError, OSError:
                message = f"The cluster at {address} was lost. The same command resumes."
                raise FitError(message) from None
            yield indices[future], result


def _connect_client(address: str) -> distributed.Client:
    if find_spec("distributed") is None:
        raise InputError("--cluster needs Dask. Install ocsvm with its extra `dask`.")
    client_class: Any = distributed.Client  # the import sets the log levels, so it comes first
    # Dask logs a traceback for each failure that this module reports as an error message.
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client: distributed.Client = client_class(
            address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False
        )
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
    return client


def _load_argument(dataset: Dataset | None) -> Dataset | None:
    return dataset


def _run_on_worker(trial: Trial, unsplit: Dataset | None, client_version: str) -> TrialResult:
    if client_version != __version__:
        return create_failure(f"A worker has ocsvm {__version__}, and the client {client_version}.")
    return run_trial(replace(trial, unsplit=unsplit))
