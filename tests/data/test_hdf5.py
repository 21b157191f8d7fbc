"""Corrupt HDF5 downloads give one line of error."""

import h5py
import numpy as np
import pytest

from tests.helpers import sample_chair_clouds


@pytest.mark.slow
def test_evaluate_on_corrupt_chunks_names_file_and_key(
    tmp_path, run_failing_command, best_checkpoint
):
    path = tmp_path / "shapes.h5"
    with h5py.File(path, "w") as file:
        clouds = file.create_dataset("data", data=sample_chair_clouds(20, 2048), compression="gzip")
        file["label"] = np.full(20, 4)
        chunks = [clouds.id.get_chunk_info(index) for index in range(clouds.id.get_num_chunks())]
    with path.open("r+b") as stream:
        for chunk in chunks:
            stream.seek(chunk.byte_offset + 20)
            stream.write(bytes(30))

    dataset = ("data=shapenet12", f"data.root={path}")
    message = run_failing_command(
        "evaluate", f"ckpt={best_checkpoint}", *dataset, f"run_dir={tmp_path}/run"
    )
    assert "shapes.h5: data is corrupt; get the file again" in message
