import shutil
import subprocess

import pytest

from pointmend.experiments.runs.git_state import read_git_state


@pytest.fixture
def run_git(tmp_path, monkeypatch):
    """Return a function that runs git in ``tmp_path``, without the user's configuration."""
    if not shutil.which("git"):
        pytest.skip("needs git")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "absent"))

    def run_command(*arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        return subprocess.check_output(["git", *identity, *arguments], cwd=tmp_path, text=True)

    return run_command


@pytest.mark.parametrize(
    ("changed_name", "is_dirty"),
    [("runs/config.yaml", False), ("notes.txt", True), ("runs/new.py", True), ("new.py", True)],
)
def test_read_git_state_gives_commit_and_changes(tmp_path, run_git, changed_name, is_dirty):
    (tmp_path / "runs").mkdir()
    (tmp_path / "notes.txt").write_text("first")
    assert read_git_state(tmp_path) is None
    run_git("init")
    assert read_git_state(tmp_path) is None
    run_git("add", ".")
    run_git("commit", "-m", "first")

    (tmp_path / changed_name).write_text("second")

    commit = run_git("rev-parse", "HEAD").strip()
    expected = {"commit": commit, "dirty": is_dirty, "directory": tmp_path.resolve().as_posix()}
    assert read_git_state(tmp_path / "runs") == expected


def test_read_git_state_without_git_is_none(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert read_git_state(tmp_path) is None
