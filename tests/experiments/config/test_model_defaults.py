import pytest

from pointmend.experiments.builders import instantiate_module
from pointmend.experiments.config.composition import compose
from tests.experiments.helpers import TOY_RUN
from tests.processes import run_python


@pytest.mark.slow
def test_loss_override_applies_with_and_without_loss_file(capture_configs, run_failing_command):
    configs = capture_configs("-m", "model=custom,pcn", "loss.weights.final=0")
    assert [config.loss.weights for config in configs] == [{"final": 0}, {"final": 0, "coarse": 1}]
    assert compose("train", ["model=scale_network", "loss.weights.final=2"]).loss.weights.final == 2
    line = run_failing_command("train", "--config-dir=conf", "model=custom", "loss.weights.finl=0")
    assert "did you mean loss.weights.final?" in line


def test_loss_keys_of_experiment_merge_over_default_loss(write_config, capture_configs):
    write_config("experiment/weighted", "# @package _global_\nloss: {weights: {scale: 3}}")
    (config,) = capture_configs("model=custom", "experiment=weighted")
    assert instantiate_module(config).loss.weights == {"final": 1, "scale": 3}


def test_model_without_loss_file_has_no_loss_key(capture_configs):
    (config,) = capture_configs("model=custom")
    assert "loss" not in config  # as in the run directories of earlier releases


def test_registered_network_uses_files_of_its_name(write_config, capture_configs):
    write_config("loss/scale_network", "defaults: [chamfer, _self_]\nweights: {scale: 3}")
    write_config("optim/scale_network", "lr: 0.5")
    (config,) = capture_configs("model=scale_network")
    assert (config.loss.weights, config.optim.lr) == ({"final": 1, "scale": 3}, 0.5)


@pytest.mark.slow
def test_first_command_with_default_loss_keeps_hydra_usable():
    arguments = ["train", *TOY_RUN, "loss.weights.final=2", "--cfg", "job"]
    code = f"from pointmend.cli.main import main; print([main({arguments}) for _ in range(2)])"
    assert run_python("-c", code).stdout.splitlines()[-1] == "[0, 0]"
