from unittest import mock

import pytest

from pointmend.cli.main import main
from pointmend.experiments import model_files
from pointmend.experiments.runs import directory
from tests.experiments.helpers import TWO_SHAPES, export_random_model
from tests.figures import skip_drawing

pytestmark = pytest.mark.usefixtures("exported_model")


def test_read_cached_model_after_file_was_replaced_reads_it_again():
    model_file = model_files.read_cached_model("model.safetensors")
    assert model_files.read_cached_model("model.safetensors") is model_file
    export_random_model(1)
    new_digest = model_files.read_cached_model("model.safetensors").compute_digest()
    assert new_digest != model_file.compute_digest()


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", ["evaluate ckpt=model.safetensors", "train init=model.safetensors optim.steps=1"]
)
@skip_drawing()
def test_command_reads_model_file_and_stored_config_once(command):
    with (
        mock.patch.object(model_files, "read_model", wraps=model_files.read_model) as read_model,
        mock.patch.object(directory, "read_run_config", return_value={}) as read_run_config,
    ):
        assert main([*command.split(), *TWO_SHAPES, "run_dir=run"]) == 0
    assert (read_model.call_count, read_run_config.call_count) == (1, 1)
