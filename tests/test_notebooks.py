"""The notebooks run, with short trainings."""

import re
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient import NotebookClient

pytestmark = pytest.mark.slow
NOTEBOOKS = sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb"))


@pytest.fixture(scope="module")
def kernel_manager():
    """One kernel for all notebooks, as starting it takes longer than most of them."""
    manager = AsyncKernelManager()
    yield manager
    run_sync(manager.shutdown_kernel)(now=True)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_and_outputs_image(path, tmp_path, kernel_manager):
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        cell.source = re.sub(r"^STEPS = \d+", "STEPS = 4", cell.source, flags=re.MULTILINE)
        cell.source = re.sub(r"^SHAPES = \d+", "SHAPES = 16", cell.source, flags=re.MULTILINE)
    reset = f"import os\nos.chdir({str(tmp_path)!r})\n%reset -f"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(reset))
    client = NotebookClient(notebook, kernel_manager, timeout=600)
    client.execute()
    client.kc.stop_channels()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
