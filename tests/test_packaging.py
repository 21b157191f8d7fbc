"""The package list, the lock file and the Makefile."""

import os
import shutil
import subprocess
import tomllib
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_pyproject_lists_every_package():
    init_files = (ROOT / "src").glob("pointmend/**/__init__.py")
    expected = [".".join(path.parent.relative_to(ROOT / "src").parts) for path in init_files]
    assert PYPROJECT["tool"]["setuptools"]["packages"] == sorted([*expected, "pointmend.conf"])


def test_lock_file_pins_every_requirement_within_its_range():
    project = PYPROJECT["project"]
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    versions = {pin.name: str(pin.specifier).removeprefix("==") for pin in pins}
    declared = chain(project["dependencies"], *project["optional-dependencies"].values())
    for requirement in map(Requirement, declared):
        if requirement.name != "pointmend":
            assert versions[requirement.name] in requirement.specifier, requirement
    assert not [line for line in lines if "/" in line]  # no URL and no path
    assert (ROOT / ".python-version").read_text().strip() in SpecifierSet(
        project["requires-python"]
    )


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_without_supported_python_prints_one_line(tmp_path):
    command = ["make", "--no-print-directory", "install", f"VENV={tmp_path}/venv", "PYTHON=false"]
    environment = {"PATH": os.environ["PATH"]}  # without the flags of a parent make
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    (line,) = (result.stdout + result.stderr).splitlines()
    assert result.returncode == 2 and "Python 3.14 was not found; install it" in line
    assert not list(tmp_path.iterdir())
