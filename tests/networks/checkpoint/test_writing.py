import subprocess
import sys

import pytest
import torch

from pointmend.cli.main import main
from pointmend.networks.checkpoint import DESCRIPTION_KEY, describe_network, export, load_network
from pointmend.utils.serialization import get_constructor_arguments
from tests.helpers import TRAINABLE_MODELS, build_module, perturb_parameters

COMPLETE_WITHOUT_LIGHTNING = """
import sys, pointmend
sys.modules.update(dict.fromkeys(["pytorch_lightning", "hydra", "torchmetrics"]))
print(pointmend.load(sys.argv[1]).complete([[0, 0, 1], [1, 0, 0]]).shape)
"""


@pytest.mark.parametrize("model", TRAINABLE_MODELS)
def test_export_round_trips_every_network_from_checkpoint_or_module(model, tmp_path):
    module = perturb_parameters(build_module(model, "size=small"))
    network = module.network
    checkpoint = {"state_dict": module.state_dict(), DESCRIPTION_KEY: describe_network(network)}
    torch.save(checkpoint, tmp_path / "a.ckpt")

    export(tmp_path / "a.ckpt", tmp_path / "a.SafeTensors")
    export(network, tmp_path / "b.safetensors")

    loaded = load_network(tmp_path / "a.SafeTensors")
    assert get_constructor_arguments(loaded) == get_constructor_arguments(network)
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), atol=0, rtol=0)
    assert (tmp_path / "b.safetensors").read_bytes() == (tmp_path / "a.SafeTensors").read_bytes()


@pytest.mark.slow
def test_exported_model_completes_without_lightning(best_checkpoint, tmp_path):
    path = tmp_path / "a.safetensors"
    assert main(["export", str(best_checkpoint), str(path)]) == 0
    command = [sys.executable, "-c", COMPLETE_WITHOUT_LIGHTNING, path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout.strip() == "(512, 3)", result.stderr


@pytest.mark.slow
def test_export_with_invalid_paths_writes_nothing(best_checkpoint, tmp_path, run_failing_command):
    path = tmp_path / "a.safetensors"
    message = run_failing_command("export", best_checkpoint, tmp_path / "a.pt")
    assert "must end in .safetensors" in message
    assert "no such checkpoint" in run_failing_command("export", tmp_path / "missing.ckpt", path)
    assert not list(tmp_path.iterdir())
    export(best_checkpoint, path)
    assert "is also the input" in run_failing_command("export", path, path)
