"""Following a file through half-written lines, rotation and restarts."""

import os
import shutil

import pytest

from ocsvm_cli.serving import line_sources
from ocsvm_cli.serving.line_sources import FilePosition, FileSource


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(line_sources, "POLL_SECONDS", 0)
    (tmp_path / "live.csv").write_bytes(b"t,x\n1,5\n")
    return tmp_path / "live.csv"


def open_source(path, position):
    restarts = []
    source = FileSource(path, position, restarts.append)
    source.restarts = restarts
    return source


def append_bytes(path, content):
    with path.open("ab") as file:
        file.write(content)


def read_available(source):
    return b"".join(iter(source.read_lines, b""))


def rotate_by_rename(path):
    path.rename(path.with_suffix(".csv.1"))


def rotate_by_copy(path):
    shutil.copy(path, path.with_suffix(".csv.1"))
    path.write_bytes(b"")


def test_half_written_line_waits_for_its_end(path):
    source = open_source(path, FilePosition())
    append_bytes(path, b"2,6")
    assert read_available(source) == b"t,x\n1,5\n"
    append_bytes(path, b"7\n")
    assert read_available(source) == b"2,67\n"


@pytest.mark.parametrize("rotate", [rotate_by_rename, rotate_by_copy])
@pytest.mark.parametrize("is_restarted", [False, True])
def test_rotation_loses_and_repeats_nothing(path, rotate, is_restarted):
    source = open_source(path, FilePosition())
    read_available(source)
    append_bytes(path, b"2,6\n")
    rotate(path)
    append_bytes(path, b"t,x\n3,7\n4,8\n5,9\n")  # longer than the old file
    source = open_source(path, source.position) if is_restarted else source
    assert read_available(source) == b"2,6\nt,x\n3,7\n4,8\n5,9\n"
    assert source.restarts == [False]


def test_writer_may_finish_the_renamed_file(path):
    source = open_source(path, FilePosition())
    read_available(source)
    rotate_by_rename(path)
    assert read_available(source) == b""
    path.touch()
    assert read_available(source) == b""
    append_bytes(path.with_suffix(".csv.1"), b"2,6\n")
    append_bytes(path, b"3,7\n")
    assert read_available(source) == b"2,6\n3,7\n"


def test_restart_reads_each_file_that_was_rotated_meanwhile(path):
    source = open_source(path, FilePosition())
    read_available(source)
    os.utime(path.rename(path.with_suffix(".csv.2")), (1, 1))
    path.with_suffix(".csv.1").write_bytes(b"2,6\n")
    os.utime(path.with_suffix(".csv.1"), (2, 2))
    path.write_bytes(b"3,7\n")
    assert read_available(open_source(path, source.position)) == b"2,6\n3,7\n"


def test_longer_copy_continues_at_the_same_offset(path):
    source = open_source(path, FilePosition())
    append_bytes(path, b"2,")
    read_available(source)
    path.with_name("new").write_bytes(b"t,x\n1,5\n2,6\n")
    path.with_name("new").replace(path)
    assert read_available(source) == b"2,6\n"


def test_rewritten_file_is_read_from_its_start(path):
    source = open_source(path, FilePosition())
    read_available(source)
    path.write_bytes(b"t,x\n1,4\n2,6\n")
    assert read_available(source) == b"t,x\n1,4\n2,6\n"
    assert source.restarts == [True]


def test_endless_line_is_returned_in_bounded_pieces(path):
    source = open_source(path, FilePosition())
    read_available(source)
    append_bytes(path, b"\0" * 3 * line_sources.MAX_LINE_BYTES + b"\n2,6\n")
    pieces = list(iter(source.read_lines, b""))
    assert max(map(len, pieces)) < 2 * line_sources.MAX_LINE_BYTES
    assert pieces[-1].endswith(b"\n2,6\n")
