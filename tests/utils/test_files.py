"""Atomic writes, the temporary files of killed writers, and read errors."""

import errno
import os

import pytest

from pointmend.errors import InputError
from pointmend.utils.files import atomic_path, remove_abandoned_files, wrap_read_errors


def list_names(directory):
    return {path.name for path in directory.iterdir()}


def test_atomic_path_syncs_complete_file_before_rename(tmp_path, monkeypatch):
    path = tmp_path / "result.txt"
    synced = []
    monkeypatch.setattr(
        os, "fsync", lambda file: synced.append((os.fstat(file.fileno()).st_size, path.exists()))
    )
    with atomic_path(path) as temporary_path:
        temporary_path.write_text("12345")
    assert synced == [(5, False)]
    assert list_names(tmp_path) == {"result.txt"}


def test_atomic_path_with_failing_sync_keeps_old_file_and_names_it(tmp_path, monkeypatch):
    def fail_sync(_):
        raise OSError(errno.EDQUOT, "quota")

    path = tmp_path / "result.txt"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail_sync)
    with pytest.raises(OSError, match=r"result\.txt"), atomic_path(path) as temporary_path:
        temporary_path.write_text("new")
    assert path.read_text() == "old"
    assert list_names(tmp_path) == {"result.txt"}


def test_first_write_into_directory_removes_abandoned_files_but_not_users(tmp_path):
    abandoned_names = {".0123456789ab.part", ".0123456789ab.part.lock", ".ba9876543210.part"}
    user_names = {".video.part", "0123456789ab.part", ".0123456789ab.part.txt"}
    for name in abandoned_names | user_names:
        (tmp_path / name).write_text("half")
    with atomic_path(tmp_path / "result.txt") as temporary_path:
        temporary_path.write_text("whole")
    assert list_names(tmp_path) == user_names | {"result.txt"}


def test_remove_abandoned_files_keeps_file_of_live_writer(tmp_path):
    with atomic_path(tmp_path / "result.txt") as temporary_path:
        temporary_path.write_text("whole")
        for _ in range(2):
            remove_abandoned_files(tmp_path)
    assert (tmp_path / "result.txt").read_text() == "whole"


@pytest.mark.parametrize(
    "error", [ValueError("cause\ndetails"), EOFError("cause"), TypeError("cause")]
)
def test_wrap_read_errors_with_default_or_listed_type_names_file(tmp_path, error):
    path = tmp_path / "a.txt"
    path.write_text("content")
    with pytest.raises(InputError, match=r"a\.txt: cause$"), wrap_read_errors(path, TypeError):
        raise error


@pytest.mark.parametrize("error_type", [AttributeError, KeyError, TypeError])
def test_wrap_read_errors_with_other_type_propagates_it(tmp_path, error_type):
    path = tmp_path / "a.txt"
    path.write_text("content")
    with pytest.raises(error_type), wrap_read_errors(path):
        raise error_type
