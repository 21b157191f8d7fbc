import itertools
import multiprocessing
import os
import signal
import time
from pathlib import Path

import pytest
import torch

from tests.experiments.helpers import FEW_CHAIRS, train_tiny, train_toy
from tests.figures import skip_drawing
from tests.helpers import list_minimal_overrides
from tests.processes import START_METHOD
from tests.training.toy import load_last_checkpoint

pytestmark = pytest.mark.slow


@skip_drawing()
def test_two_epochs_and_two_resumed_equal_four(tmp_path, monkeypatch):
    overrides = ["optim=sfa_rfa", "optim.schedule.every=3", "loss.ramps.final.steps=[1,3,5]"]
    overrides += [*list_minimal_overrides("sfa_rfa"), *FEW_CHAIRS]
    train_tiny(tmp_path / "uninterrupted", *overrides, "trainer.max_epochs=4")
    train_tiny(tmp_path / "resumed", *overrides, "trainer.max_epochs=2")

    monkeypatch.chdir(tmp_path / "uninterrupted")
    train_tiny(tmp_path / "resumed", *overrides, "trainer.max_epochs=4", "data.num_workers=1")

    checkpoint = load_last_checkpoint(tmp_path / "resumed")
    expected = load_last_checkpoint(tmp_path / "uninterrupted")
    assert checkpoint["global_step"] == 8
    torch.testing.assert_close(checkpoint["state_dict"], expected["state_dict"], atol=0, rtol=0)


def exit_while_saving(monkeypatch, failing_save_index):
    save_indices = itertools.count(1)
    write_bytes = Path.write_bytes

    def write_or_exit(path, contents):
        if next(save_indices) != failing_save_index:
            return write_bytes(path, contents)
        write_bytes(path, contents[:100])
        raise SystemExit(9)

    monkeypatch.setattr(Path, "write_bytes", write_or_exit)


@pytest.mark.parametrize(
    ("model", "failing_save_indices"), [("sfa_rfa", [2]), ("vepcn", [3]), ("pcn", [5, 6])]
)
@skip_drawing()
def test_run_that_exits_while_saving_resumes_to_same_weights(
    tmp_path, monkeypatch, model, failing_save_indices
):
    overrides = [
        f"model={model}",
        *list_minimal_overrides(model),
        *FEW_CHAIRS,
        "data.train_shapes=8",
    ]
    # At this learning rate both validations improve, so a run saves six times.
    overrides += ["trainer.max_steps=8", "checkpoint_steps=2", "optim.lr=1e-4"]
    if model != "vepcn":
        overrides.append("loss.ramps.final.steps=[1,3,5]")
    expected_results = train_tiny(tmp_path / "uninterrupted", *overrides)
    expected = load_last_checkpoint(tmp_path / "uninterrupted")

    for save_index in failing_save_indices:
        run_directory = tmp_path / f"resumed_{save_index}"
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            exit_while_saving(patch, save_index)
            train_tiny(run_directory, *overrides)
        assert not (run_directory / "metrics.json").exists()

        assert train_tiny(run_directory, *overrides)["cd_l1"] == expected_results["cd_l1"]
        checkpoint = load_last_checkpoint(run_directory)
        for key in ("state_dict", "lr_schedulers"):
            torch.testing.assert_close(checkpoint[key], expected[key], atol=0, rtol=0)


def train_in_child_process(run_directory, overrides, environment):
    os.environ.update(environment)
    train_toy(run_directory, *overrides)


@pytest.mark.parametrize(
    ("signal_code", "exit_code"),
    [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 143)],
    ids=["SIGKILL", "SIGTERM"],
)
@skip_drawing()
def test_killed_process_fails_and_its_run_resumes(tmp_path, signal_code, exit_code):
    overrides = ("trainer.max_steps=100000", "trainer.max_epochs=-1", "checkpoint_steps=1")
    process = multiprocessing.get_context(START_METHOD).Process(
        target=train_in_child_process, args=(tmp_path, overrides, dict(os.environ))
    )
    process.start()
    while process.is_alive() and not (tmp_path / "checkpoints/best.ckpt").exists():
        time.sleep(0.05)
    os.kill(process.pid, signal_code)
    process.join()
    assert process.exitcode == exit_code

    step = load_last_checkpoint(tmp_path)["global_step"]
    train_toy(tmp_path, *overrides, f"trainer.max_steps={step + 3}")

    assert load_last_checkpoint(tmp_path)["global_step"] == step + 3
    assert not list(tmp_path.rglob(".*.part"))


@pytest.mark.parametrize("deleted_name", ["last", "best"])
@skip_drawing()
def test_run_with_one_checkpoint_deleted_resumes_from_the_other(tmp_path, deleted_name):
    first_results = train_toy(tmp_path, "trainer.max_steps=4")
    (tmp_path / f"checkpoints/{deleted_name}.ckpt").unlink()

    results = train_toy(tmp_path, "trainer.max_steps=5")

    assert results["step"] >= first_results["step"]
    assert deleted_name == "best" or results["cd_l1"] <= first_results["cd_l1"]
    assert len(list(tmp_path.glob("checkpoints/*.ckpt"))) == 2
