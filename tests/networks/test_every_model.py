"""Properties of every trainable option of ``model=``. A new model inherits these tests."""

import pickle
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

from pointmend import ops
from pointmend.data import as_batch
from pointmend.inference import load_network
from pointmend.networks import checkpoint
from pointmend.networks.blocks import chunking
from pointmend.training.step import compute_loss_terms
from pointmend.utils.serialization import get_constructor_arguments
from tests.helpers import (
    TRAINABLE_MODELS,
    assert_same_gradients,
    build_minimal_module,
    build_module,
    perturb_parameters,
    run_training_forward,
    sample_chair_clouds,
)

pytestmark = pytest.mark.slow


@pytest.fixture(params=TRAINABLE_MODELS)
def module(request):
    return build_module(request.param, "size=small")


def sample_training_pair(module, batch_size):
    """Return partial clouds of the network's input size, cut from half of each target."""
    target = sample_chair_clouds(batch_size, 2048)
    visible_indices = target[..., 2].argsort(1)[:, :1024][:, torch.randperm(1024)]
    return ops.gather(target, visible_indices[:, : module.network.input_points]), target


def compute_training_loss(module, partial, target):
    return module.loss(run_training_forward(module.network, partial, target), target).total


def assert_finite_gradients(module):
    for name, parameter in module.network.named_parameters():
        if parameter.requires_grad:
            assert parameter.grad is not None, name
            assert parameter.grad.isfinite().all(), name


@pytest.mark.parametrize("model", TRAINABLE_MODELS)
def test_default_config_matches_constructor_defaults(model):
    network = build_module(model).network
    configured = get_constructor_arguments(network)
    arguments = {}
    if model.startswith("sfa"):
        arguments["aggregation"] = configured["aggregation"]
    if model == "vepcn":
        arguments["detector_ratio"] = 1.8  # the config takes it from the dataset's edge labels
    assert configured == get_constructor_arguments(type(network)(**arguments))


@pytest.mark.parametrize("batch_size", [1, 3])
def test_backward_gives_every_parameter_finite_gradient(module, batch_size):
    partial, target = sample_training_pair(module, batch_size)
    completion = run_training_forward(module.network, partial, target)
    assert completion.points.shape[::2] == (batch_size, 3)
    module.loss(completion, target).total.backward()
    assert_finite_gradients(module)


def test_bfloat16_autocast_keeps_coordinates_in_float32(module):
    partial, target = sample_training_pair(module, 2)
    torch.manual_seed(1)
    expected_loss = compute_training_loss(module, partial, target)

    torch.manual_seed(1)
    with torch.autocast("cpu", torch.bfloat16):
        completion = run_training_forward(module.network, partial, target)
        loss = module.loss(completion, target).total

    clouds = [completion.points, *completion.stages.values()]
    assert {cloud.dtype for cloud in clouds} == {torch.float32}
    assert_close(loss, expected_loss, rtol=0.1, atol=0)
    loss.backward()
    assert_finite_gradients(module)


def test_training_on_one_batch_beats_input_scan(module):
    partial, target = sample_training_pair(module, 2)
    optimizer = module.make_optimizer(module.parameters())
    input_chamfer = ops.chamfer(partial, target).mean()
    for _ in range(300):
        optimizer.zero_grad()
        completion = module(partial)
        if ops.chamfer(completion.points, target).mean() < 0.9 * input_chamfer:
            return
        module.loss(completion, target).total.backward()
        optimizer.step()
    pytest.fail("after 300 steps, the Chamfer distance is not below 90% of the input's")


def test_inference_is_deterministic_and_independent_of_batch(module):
    network = perturb_parameters(module.network).double().eval()
    partial, _ = sample_training_pair(module, 3)
    partial = partial.double()
    assert_close(network(partial[1:2]).points, network(partial).points[1:2])


@pytest.mark.parametrize("model", TRAINABLE_MODELS)
def test_training_step_compiles_without_graph_break(model):
    module = build_minimal_module(model)
    partial, target = sample_training_pair(module, 2)
    torch.compiler.reset()
    compiled = torch.compile(compute_loss_terms, fullgraph=True, backend="eager")
    results = []
    for compute_terms in (compute_loss_terms, compiled):
        torch.manual_seed(0)
        batch = as_batch({"partial": partial, "complete": target, "edges": target[:, :256]})
        results.append(compute_terms(module.network, module.loss, batch))
    assert_close(*results, rtol=0.02, atol=0)


def test_chunking_preserves_loss_and_gradients(module, monkeypatch):
    partial, target = sample_training_pair(module, 3)
    module = perturb_parameters(module).double()
    losses = []
    for chunk_elements in (1 << 40, 9000):
        monkeypatch.setattr(chunking, "CHUNK_ELEMENTS", chunk_elements)
        torch.manual_seed(0)
        losses.append(compute_training_loss(module, partial.double(), target.double()))
    assert_close(*losses)
    assert_same_gradients(module.network, *losses)


def test_checkpoint_round_trip_preserves_output(module, tmp_path):
    partial, _ = sample_training_pair(module, 2)
    perturb_parameters(module)(partial)  # also updates the running statistics
    contents = {
        "state_dict": module.state_dict(),
        checkpoint.DESCRIPTION_KEY: checkpoint.describe_network(module.network),
    }
    torch.save(contents, tmp_path / "model.ckpt")

    loaded = load_network(tmp_path / "model.ckpt")

    assert torch.equal(loaded(partial).points, module.eval()(partial).points)


def test_pickle_round_trip_preserves_output(module):
    """Spawned processes receive the module by pickling."""
    partial, _ = sample_training_pair(module, 1)
    unpickled = pickle.loads(pickle.dumps(module.eval()))
    assert torch.equal(unpickled(partial).points, module(partial).points)


def test_importing_lower_layers_loads_no_training_or_jit_library():
    script = """
import sys
from pointmend import geometry, inference, io, losses, networks, ops
print([name for name in ("pytorch_lightning", "wandb", "hydra", "numba") if name in sys.modules])
"""
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert result.stdout.strip() == "[]"
