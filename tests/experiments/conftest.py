import pytest
import torch

from pointmend import io
from pointmend.cli.main import main
from pointmend.experiments.launch import jobs
from pointmend.networks import Completion, CompletionNetwork, registry
from tests.experiments.helpers import QUIET_CPU, export_random_model
from tests.helpers import sample_chair_clouds
from tests.training.toy import TOY_MODEL


class ScaleNetwork(CompletionNetwork):
    """A network with one parameter, which reports the loss ``scale``."""

    def __init__(self, input_points=16):
        super().__init__()
        self.input_points = input_points
        self.scale = torch.nn.Parameter(torch.ones(()))

    def forward(self, partial):
        return Completion(self.scale * partial, losses={"scale": self.scale.expand(len(partial))})


@pytest.fixture
def write_config(tmp_path, monkeypatch):
    """Return a function that writes a YAML file into ``conf`` in a new working directory.

    ``ScaleNetwork`` is registered as ``scale_network``, and has the file ``model/custom``.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_REGISTRY", dict(registry._REGISTRY))
    registry.register_network("scale_network")(ScaleNetwork)

    def write_file(name, text):
        path = tmp_path / "conf" / f"{name}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    write_file("model/custom", "_target_: pointmend.networks.create_network\nname: scale_network")
    return write_file


@pytest.fixture
def capture_configs(write_config, monkeypatch):
    """Return a function that gives the configuration of each job of `train`, without training."""

    def run_without_training(*arguments):
        configs = []

        def record_config(config, run):
            configs.append(config)
            return {}

        monkeypatch.setitem(jobs.COMMAND_FUNCTIONS, "train", record_config)
        monkeypatch.setattr(jobs, "print_results", lambda _: None)
        assert main(["train", "--config-dir=conf", *arguments]) == 0
        return configs

    return run_without_training


@pytest.fixture
def exported_model(tmp_path, monkeypatch):
    """Work in a new directory that holds ``model.safetensors``."""
    monkeypatch.chdir(tmp_path)
    export_random_model(0)


@pytest.fixture
def folder_training_command(tmp_path):
    """Write pairs of clouds into ``data``, and return the command that trains on them."""
    for index, cloud in enumerate(sample_chair_clouds(10, 64)):
        io.write_points(tmp_path / f"data/complete/{index}.npy", cloud)
        io.write_points(tmp_path / f"data/partial/{index}.npy", cloud[:20])
    data_overrides = ("data=folder", f"data.root={tmp_path}/data")
    return "train", *TOY_MODEL, "trainer.max_steps=2", *data_overrides, *QUIET_CPU
