"""Run notebooks and store their outputs in them: python -m scripts.notebooks FILE..."""

import base64
import sys
from io import BytesIO
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient
from PIL import Image

PALETTE_SIZE = 64


def should_keep_output(output, source):
    """Exclude progress bars, warnings and logs, which contain local paths."""
    if output.output_type == "stream":
        return output.name == "stdout" and "print(" in source
    return output.output_type == "execute_result" or "image/png" in output.data


def quantize_png(encoded_png):
    """Convert a base64-encoded PNG to a palette image, which is smaller."""
    image = Image.open(BytesIO(base64.b64decode(encoded_png)))
    buffer = BytesIO()
    image.convert("RGB").quantize(PALETTE_SIZE).save(buffer, "png")
    return base64.b64encode(buffer.getvalue()).decode()


def run_notebook(path):
    """Execute the notebook at ``path`` in a temporary directory, and overwrite it."""
    notebook = nbformat.read(path, as_version=4)
    metadata = notebook.metadata.copy()
    with TemporaryDirectory() as directory:
        resources = {"metadata": {"path": directory}}
        NotebookClient(notebook, record_timing=False, resources=resources).execute()
    for cell in notebook.cells:
        if cell.cell_type != "code":
            continue
        cell.outputs = [item for item in cell.outputs if should_keep_output(item, cell.source)]
        for data in (output.get("data", {}) for output in cell.outputs):
            if "image/png" in data:
                data["image/png"] = quantize_png(data["image/png"])
    notebook.metadata = metadata
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in sys.argv[1:]:
        run_notebook(path)
