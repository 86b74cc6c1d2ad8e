"""Fitting and scoring after a fork, after the main thread has ended, and without the compiler."""

import os
import subprocess
import sys

import pytest

FORK_SCRIPT = """
import os, sys, numpy as np, ocsvm_cli
from ocsvm_cli.parallel import fork

model, rows = ocsvm_cli.load_model("m.ocsvm"), np.random.default_rng(0).normal(size=(3000, 3))
for is_used in False, True:
    if is_used:
        model.score(rows)
        fork.POLARS_TIMEOUT_SECONDS = 0.2
    if not os.fork():
        try:
            print(len(model.score(rows)), flush=True)
        except RuntimeError as error:
            print(error, flush=True)
        os._exit(0)
    os.wait()
"""
DETECTOR_FORK_SCRIPT = """
import os, numpy as np, polars as pl, ocsvm_cli
from ocsvm_cli.parallel import fork

frame = pl.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), ["a", "b"])
detector, fork.POLARS_TIMEOUT_SECONDS = ocsvm_cli.OneClassSVM().fit(frame), 0.2
os.wait() if os.fork() else detector.predict(frame)
"""
THREAD_SCRIPT = """
import threading, numpy as np
from ocsvm_cli.svm import OneClassSVM

def fit_after_main_thread():
    threading.main_thread().join()
    print((OneClassSVM(nu=0.5).fit(rows).predict(rows) < 0).mean().round(2))

rows = np.random.default_rng(0).normal(size=(4000, 8))
OneClassSVM().fit(rows)
threading.Thread(target=fit_after_main_thread).start()
"""


def run_python(*arguments, **variables):
    environment = {name: text for name, text in os.environ.items() if "THREADS" not in name}
    command = [sys.executable, *arguments]
    options = {"capture_output": True, "text": True, "timeout": 120}
    return subprocess.run(command, env=environment | variables, **options)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs os.fork")
def test_forked_child_scores_unless_its_parent_used_polars(ocsvm, labelled):
    ocsvm("fit labelled.csv --model m.ocsvm")
    row_count, error = run_python("-c", FORK_SCRIPT).stdout.splitlines()
    assert row_count == "3000"
    assert "Use no data frame or file before the fork" in error


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs os.fork")
def test_detector_in_forked_child_raises_for_a_frame():
    assert "RuntimeError: Polars cannot run" in run_python("-c", DETECTOR_FORK_SCRIPT).stderr


def test_thread_that_outlives_main_thread_fits_and_predicts():
    process = run_python("-c", THREAD_SCRIPT)
    assert process.stdout == "0.5\n", process.stderr


def test_disabled_jit_is_an_input_error(ocsvm, labelled):
    arguments = "fit labelled.csv --model m.ocsvm"
    process = run_python("-m", "ocsvm_cli", *arguments.split(), NUMBA_DISABLE_JIT="1")
    assert process.returncode == 2
    assert "Unset NUMBA_DISABLE_JIT" in process.stderr
    assert "Traceback" not in process.stderr
