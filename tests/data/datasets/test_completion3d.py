"""``data=completion3d``."""

from io import BytesIO
from zipfile import ZipFile

import h5py
import pytest

from tests.data.dataset_files import write_completion3d
from tests.data.helpers import QUIET_CPU_RUN, run_job
from tests.figures import skip_drawing


@pytest.fixture
def dataset_overrides(tmp_path):
    write_completion3d(tmp_path / "data")
    return "data=completion3d", f"data.root={tmp_path}/data"


@pytest.mark.slow
@skip_drawing()
def test_evaluate_with_too_few_output_points_raises(
    tmp_path, dataset_overrides, best_checkpoint, run_failing_command
):
    overrides = (*QUIET_CPU_RUN, f"ckpt={best_checkpoint}", *dataset_overrides)
    message = run_failing_command("evaluate", *overrides, f"run_dir={tmp_path}/test")
    assert "needs 2048 points, not 512" in message


@pytest.mark.slow
@skip_drawing()
def test_evaluate_on_test_split_writes_submission(tmp_path, dataset_overrides):
    model = ("model=fc", "size=small", "model.output_points=3000", "trainer.max_steps=1")
    run_job("train", tmp_path / "train", *model, *dataset_overrides)
    checkpoint = f"ckpt={tmp_path}/train/checkpoints/best.ckpt"
    results = run_job("evaluate", tmp_path / "test", checkpoint, *dataset_overrides)

    assert results["samples"] == 2
    with ZipFile(tmp_path / "test/submission.zip") as archive:
        assert archive.namelist() == ["all/0000.h5", "all/0002.h5"]
        assert h5py.File(BytesIO(archive.read("all/0002.h5")))["data"].shape == (2048, 3)
    assert not (tmp_path / "test/.predictions").exists()
