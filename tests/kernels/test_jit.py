import os
import subprocess
import sys

import pytest

from ocsvm_cli.kernels.compiled import jit

SCRIPT = """
from ocsvm_cli.kernels.compiled.jit import compile_function

@compile_function
def add_constant(value):
    return value + {}

print(add_constant({}))
"""


def start_script(path, constant, argument, **environment):
    if not path.exists() or path.read_text() != SCRIPT.format(constant, argument):
        path.write_text(SCRIPT.format(constant, argument))
    environment = os.environ | {"PYTHONPATH": str(jit.PACKAGE_DIRECTORY.parents[2])} | environment
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, path], env=environment, text=True, **pipes)


def read_result(process):
    """Return the printed value, and whether the process said that it compiled."""
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return output.strip(), "Compiling" in errors


def test_cache_serves_later_runs_until_source_changes_or_file_is_damaged(tmp_path):
    script, cache = tmp_path / "script.py", {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    simultaneous = [start_script(script, 1, 2, **cache) for _ in range(2)]
    results = [read_result(process) for process in simultaneous]
    assert max(results) == ("3", True)
    assert min(results)[0] == "3"
    assert read_result(start_script(script, 1, 2, **cache)) == ("3", False)
    (cache_file,) = (tmp_path / "cache" / "ocsvm").iterdir()
    content = cache_file.read_bytes()
    for damaged in content[:500], content[:500] + bytes(500) + content[1000:]:
        cache_file.write_bytes(damaged)
        assert read_result(start_script(script, 1, 2, **cache)) == ("3", True)
    assert read_result(start_script(script, 5, 2, **cache)) == ("7", True)


def test_unwritable_cache_directory_still_compiles(tmp_path):
    (tmp_path / "file").touch()
    process = start_script(tmp_path / "script.py", 1, 2, NUMBA_CACHE_DIR=str(tmp_path / "file"))
    assert read_result(process) == ("3", True)


def test_default_cache_directory_is_outside_installation(monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    assert not next(jit.iter_cache_directories()).is_relative_to(jit.PACKAGE_DIRECTORY.parents[1])


@pytest.mark.skipif(sys.platform == "win32", reason="the temporary directory is per user")
def test_temporary_cache_directory_is_used_only_while_private(monkeypatch, tmp_path):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setattr(jit.tempfile, "tempdir", str(tmp_path))
    *_, private_directory = jit.iter_cache_directories()
    assert private_directory.parent == tmp_path
    private_directory.chmod(0o777)
    assert private_directory not in jit.iter_cache_directories()


@pytest.mark.parametrize("module", ["kernels", "solver", "model.fitting", "cli.app"])
def test_import_does_not_load_numba(module):
    code = f"import sys, ocsvm_cli.{module}; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=jit.PACKAGE_DIRECTORY.parents[2])
