import errno
import gc
import json
import os
import pkgutil
import random
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
from libsvm import svmutil

from ocsvm_cli import OneClassSVM
from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import InputError
from ocsvm_cli.pipeline import fit_pipeline
from ocsvm_cli.storage import model_file
from ocsvm_cli.storage.model_file import load_model
from ocsvm_cli.tables.table import Table

FORMAT2 = Path(__file__).parent.parent / "fixtures" / "format2"


@pytest.fixture
def model(ocsvm, labelled):
    ocsvm("fit labelled.csv --model m")
    return Path("m")


def rewrite_archive(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile("other", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return Path("other")


@pytest.mark.parametrize(
    "overrides",
    [
        "",
        "model.regimes=2",
        "preprocess.pca=2",
        "model.kernel=poly model.coef0=1 preprocess.scale=none",
    ],
)
def test_a_loaded_model_scores_bit_for_bit(ocsvm, labelled, overrides):
    ocsvm(f"run labelled.csv {overrides} --out run --no-report")
    ocsvm(f"fit labelled.csv {overrides} --model m")
    assert ocsvm("score m labelled.csv").out == Path("run/scores.csv").read_text()


def test_the_class_takes_the_same_path(model, labelled):
    loaded = load_model(model).pipeline.member.model.score(labelled, "calibrated")
    np.testing.assert_array_equal(loaded.score, OneClassSVM().fit(labelled).anomaly_score(labelled))


@pytest.mark.parametrize("min_thread_bytes", [0, 2**20])
def test_damage_is_refused_by_name_or_harmless(model, labelled, monkeypatch, min_thread_bytes):
    monkeypatch.setattr(model_file, "MIN_THREAD_BYTES", min_thread_bytes)
    whole, rng = model.read_bytes(), random.Random(0)
    expected = load_model(model).pipeline.member.model.score(labelled, "calibrated").p_value
    refused = 0
    for _ in range(200):
        at = rng.randrange(len(whole))
        Path("bad").write_bytes(whole[:at] + rng.choice([b"", rng.randbytes(2) + whole[at + 2 :]]))
        try:
            scores = load_model(Path("bad")).pipeline.member.model.score(labelled, "calibrated")
        except InputError as error:
            assert str(error).startswith("bad ")
            refused += 1
        else:
            np.testing.assert_array_equal(scores.p_value, expected)
    assert refused > 150


def test_a_newer_format_a_pickle_and_a_bomb_are_refused(model):
    np.save("pickled.npy", np.array([print], object))
    for change, message in [
        ({"model.json": json.dumps({"format": 99})}, "from a newer ocsvm"),
        ({"0.npy": Path("pickled.npy").read_bytes()}, "OBJECT array"),
        ({"0.npy": bytes(10**8)}, "would unpack to"),
    ]:
        with pytest.raises(InputError, match=message):
            load_model(
                rewrite_archive(model, lambda members, change=change: members.update(change))
            )


def test_arrays_that_do_not_fit_together_are_refused(model):
    def swap_arrays(members):
        members["0.npy"], members["1.npy"] = members["1.npy"], members["0.npy"]

    with pytest.raises(InputError, match="damaged"):
        load_model(rewrite_archive(model, swap_arrays))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nu": "high"}, r"svms\.0\.nu: Input should be a valid number"),
        ({"kernel": None}, r"svms\.0\.kernel: Input should be a valid dictionary"),
        ({"trace": []}, r"svms\.0\.trace: Extra inputs"),
    ],
)
def test_invalid_field_is_refused_by_name(tmp_path, monkeypatch, change, message):
    monkeypatch.chdir(tmp_path)

    def edit_svm(members):
        header = json.loads(members["model.json"])
        header["pipeline"]["members"][0]["model"]["boundaries"][0] |= change
        members["model.json"] = json.dumps(header)

    with pytest.raises(InputError, match=message):
        load_model(rewrite_archive(FORMAT2 / "table.ocsvm", edit_svm))


def test_inconsistent_model_does_not_replace_the_file(model):
    before, pipeline = model.read_bytes(), load_model(model).pipeline
    svm = pipeline.member.model.svms[0]
    object.__setattr__(svm, "alpha", svm.alpha[1:])
    with pytest.raises(ValueError, match="differ in length"):
        model_file.save_model(pipeline, model)
    assert model.read_bytes() == before


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid", "auto"])
def test_libsvm_loads_an_export_and_agrees(ocsvm, read, write_rows, labelled, kernel):
    write_rows("rows.csv", labelled + 3)
    plain = f"model.kernel={kernel} model.gamma=0.02 model.nu=0.3 preprocess.scale=none"
    ocsvm(f"fit rows.csv {plain * (kernel != 'auto')} --model m")
    ocsvm("score m rows.csv --out scores.csv")
    ocsvm("export m --out libsvm.model")
    ocsvm("export m --data rows.csv --out libsvm.rows")
    problem, theirs = (
        svmutil.svm_read_problem("libsvm.rows"),
        svmutil.svm_load_model("libsvm.model"),
    )
    values = np.ravel(svmutil.svm_predict(*problem, theirs, "-q")[2])
    np.testing.assert_allclose(values, read("scores.csv")["margin"], atol=1e-10)


def test_model_over_the_size_limit_is_refused_and_the_old_file_kept(ocsvm, model, monkeypatch):
    before = model.read_bytes()
    monkeypatch.setattr(model_file, "MAX_UNPACKED_BYTES", 1000)
    assert "the limit" in ocsvm("fit labelled.csv model.nu=0.4 --model m", status=2).err
    assert model.read_bytes() == before


def test_arrays_split_over_many_members_load_unchanged(model, monkeypatch):
    expected = model.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "MEMBER_BYTES", 64)
        patch.setattr(model_file, "MIN_THREAD_BYTES", 200)
        model_file.save_model(load_model(model).pipeline, Path("split"))
        model_file.save_model(load_model(Path("split")).pipeline, Path("split"))
        model_file.save_model(load_model(model).pipeline, Path(os.devnull))  # has no fsync
    with zipfile.ZipFile("split") as split, zipfile.ZipFile(model) as unsplit:
        assert len(split.filelist) > 2 * len(unsplit.filelist)
    model_file.save_model(load_model(Path("split")).pipeline, model)
    assert model.read_bytes() == expected


@pytest.mark.parametrize("target", ["os.fsync", "zipfile.ZipFile.writestr"])
def test_error_in_a_writer_thread_keeps_the_old_file(model, monkeypatch, target):
    before, pipeline = model.read_bytes(), load_model(model).pipeline
    original = pkgutil.resolve_name(target)

    def fail_outside_main_thread(*arguments):
        if threading.current_thread() is not threading.main_thread():
            raise OSError(errno.ENOSPC, "No space left on device")
        return original(*arguments)

    monkeypatch.setattr(model_file, "MEMBER_BYTES", 64)
    monkeypatch.setattr(target, fail_outside_main_thread)
    with pytest.raises(InputError, match="Cannot write m: No space left"):
        model_file.save_model(pipeline, model)
    assert model.read_bytes() == before
    assert not list(Path().glob(".*.partial"))


def test_model_loads_and_saves_in_an_exit_handler(model):
    script = (
        "import atexit, pathlib\n"
        "from ocsvm_cli.storage import model_file\n"
        "from ocsvm_cli.storage.model_file import load_model, save_model\n"
        "model_file.MEMBER_BYTES = model_file.MIN_THREAD_BYTES = 64\n"
        "def copy_model():\n"
        "    save_model(load_model(pathlib.Path('m')).pipeline, pathlib.Path('copy'))\n"
        "atexit.register(copy_model)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    model_file.save_model(load_model(Path("copy")).pipeline, Path("copy"))
    assert Path("copy").read_bytes() == model.read_bytes()


def test_saving_leaves_no_reference_cycle_that_holds_the_arrays(tmp_path):
    table = Table("x", {"a": np.random.default_rng(0).standard_normal(100)})
    pipeline = fit_pipeline(table, Config(data={"path": ["x"]})).pipeline
    rows = pipeline.member.model.svms[0].rows
    owner = rows if rows.base is None else rows.base
    gc.collect()
    gc.disable()
    try:
        reference_count = sys.getrefcount(owner)
        model_file.write_model(pipeline, tmp_path / "m")
        assert sys.getrefcount(owner) == reference_count
    finally:
        gc.enable()
