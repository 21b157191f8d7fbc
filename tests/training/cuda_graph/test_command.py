"""``pointmend train cuda_graph=true``."""

import pytest
from torch.testing import assert_close

from tests.figures import skip_drawing
from tests.training.toy import TOY_RUN, load_last_checkpoint, run_command

pytestmark = pytest.mark.slow


def test_train_on_cpu_fails_before_writing_files(tmp_path, run_failing_command):
    line = run_failing_command("train", *TOY_RUN, "cuda_graph=true", f"run_dir={tmp_path}/run")

    assert "cuda_graph=true needs a CUDA device" in line
    assert not list(tmp_path.glob("run/*"))


@skip_drawing()
def test_eager_run_resumed_with_graph_matches_eager_run(tmp_path, accelerator):
    # 16 shapes in batches of 3 end each epoch with a smaller batch, and a validation.
    arguments = ["train", *TOY_RUN, "data.views=1", "data.batch_size=3", "data.num_workers=0"]
    arguments += [f"hardware.accelerator={accelerator}", "hardware.precision=32-true"]
    run_command(tmp_path / "eager", *arguments, "optim.steps=16")
    run_command(tmp_path / "graph", *arguments, "optim.steps=3")
    run_command(tmp_path / "graph", *arguments, "optim.steps=16", "cuda_graph=true")

    actual = load_last_checkpoint(tmp_path / "graph")
    expected = load_last_checkpoint(tmp_path / "eager")
    assert actual["global_step"] == 16
    tolerance = 1e-6 if accelerator == "cpu" else 1e-3  # the order of atomic additions varies
    assert_close(actual["state_dict"], expected["state_dict"], rtol=0, atol=tolerance)
