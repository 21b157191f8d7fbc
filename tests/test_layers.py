"""Each top-level module and package imports only from those before it."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "pointmend"
# The table of docs/architecture.md is the one statement of the order.
LAYERS = [
    name
    for row in re.findall(
        r"^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE
    )
    for name in re.findall(r"`(\w+)`", row)
]


def find_imported_layers(source):
    """Include imports inside functions, and those through ``import_module``."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "relative imports would bypass this test"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            names += re.findall(r"pointmend\.\w+", ast.unparse(node))
    return {name.split(".")[1] for name in names if name.startswith("pointmend.")}


def test_find_imported_layers_detects_every_import_form():
    source = """
import os, pointmend.ops.dispatch
from pointmend import io, viz
def load(name):
    from pointmend.data.batch import Batch
    return importlib.import_module(f"pointmend.cli.{name}")
"""
    assert find_imported_layers(source) == {"ops", "io", "viz", "data", "cli"}


def test_layers_list_every_top_level_module():
    paths = [*SOURCE.glob("[!_]*.py"), *(path.parent for path in SOURCE.glob("*/__init__.py"))]
    assert sorted(LAYERS) == sorted(path.stem for path in paths)


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_imports_only_earlier_layers(layer):
    allowed = {*LAYERS[: LAYERS.index(layer) + 1], "__version__"}
    paths = [*SOURCE.glob(f"{layer}.py"), *SOURCE.glob(f"{layer}/**/*.py")]
    violations = {path: find_imported_layers(path.read_text()) - allowed for path in paths}
    assert {path: layers for path, layers in violations.items() if layers} == {}
