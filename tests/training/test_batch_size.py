"""The global batch size: in recipes, and when a run resumes."""

import pytest
import torch
from omegaconf import OmegaConf

from pointmend.errors import InputError
from pointmend.experiments.config.composition import compose
from pointmend.experiments.config.groups import list_group_options
from pointmend.experiments.config.instantiation import instantiate
from tests.training.toy import TOY_RUN, load_last_checkpoint, run_command


@pytest.mark.slow
def test_every_experiment_sets_its_batch_size_as_global():
    for name in list_group_options("experiment"):
        config = compose("train", [f"experiment={name}"])
        assert config.data.global_batch_size == config.optim.batch_size, name


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([], 2),
        (["optim.batch_size=32"], 4),
        (["data.global_batch_size=64"], 8),
        (["data.batch_size=16"], 16),
    ],
)
def test_recipe_on_eight_devices_has_expected_local_batch_size(overrides, expected):
    config = compose("train", ["experiment=adapointr", "data=generated", *overrides])
    assert instantiate(config, "data").get_local_batch_size(8) == expected


def test_both_batch_sizes_as_overrides_raise():
    with pytest.raises(InputError, match="give only one"):
        compose("train", ["data.batch_size=2", "data.global_batch_size=4"])


@pytest.mark.slow
@pytest.mark.parametrize("stores_batch_size", [True, False], ids=["current", "older checkpoint"])
def test_per_process_run_resumed_on_fewer_devices_raises(
    tmp_path, run_failing_command, stores_batch_size
):
    run_command(tmp_path, "train", *TOY_RUN, "trainer.max_steps=1")
    checkpoint = load_last_checkpoint(tmp_path)
    if stores_batch_size:
        checkpoint["GeneratedDataModule"]["global_batch_size"] = 16
    else:
        del checkpoint["GeneratedDataModule"]["global_batch_size"]
        stored_config = OmegaConf.load(tmp_path / "config.yaml")
        stored_config.trainer.devices = 2
        OmegaConf.save(stored_config, tmp_path / "config.yaml")
    torch.save(checkpoint, tmp_path / "checkpoints/last.ckpt")

    message = run_failing_command("train", *TOY_RUN, "trainer.max_steps=2", f"run_dir={tmp_path}")

    assert "global batch size of 16, not 8" in message
    assert (tmp_path / "metrics.json").exists()
