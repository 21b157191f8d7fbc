import shutil

import pytest


@pytest.fixture(autouse=True)
def _work_in_copy(request, tmp_path, monkeypatch):
    """Work in a copy of the test module's ``RELEASE_DIRECTORY``."""
    monkeypatch.chdir(shutil.copytree(request.module.RELEASE_DIRECTORY, tmp_path / "release"))
