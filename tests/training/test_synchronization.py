"""A training step has no host-device synchronization.

Meta tensors stand in for CUDA tensors, as fake CUDA tensors cannot be indexed in a CPU build.
"""

import traceback
from collections import Counter
from pathlib import Path

import pytest
import torch
from lightning_utilities import apply_to_collection
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.data import DataLoader

import pointmend
from pointmend.data import as_batch
from pointmend.networks.blocks.instance_norm import instance_norm
from pointmend.training import CompletionModule
from pointmend.training.step import compute_loss_terms
from pointmend.utils.precision import disable_tf32
from tests.helpers import TRAINABLE_MODELS, build_module, sample_chair_clouds
from tests.training.toy import OWN_TRAINER, make_quiet_trainer

PACKAGE_DIRECTORY = str(Path(pointmend.__file__).parent)


def get_calling_line():
    """Return the innermost line of pointmend on the stack."""
    frames = [frame for frame in traceback.extract_stack() if PACKAGE_DIRECTORY in frame.filename]
    return f"{Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else "a test"


def list_tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


class TransferCounter(TorchDispatchMode):
    """Counts operators with tensors on two devices. Reading a meta tensor's value raises."""

    def __init__(self, counts_by_line):
        super().__init__()
        self.counts_by_line = counts_by_line

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        is_copy = "copy" in str(func)
        # A CPU scalar is passed as a kernel argument, without a transfer.
        inputs = [
            tensor
            for tensor in list_tensors((args, kwargs))
            if tensor.ndim or is_copy or tensor.is_meta
        ]
        device_types = {tensor.device.type for tensor in inputs + list_tensors(result)}
        if len(device_types) > 1 and "_like" not in str(func):
            self.counts_by_line[get_calling_line()] += 1
        return result


class LiteralCounter(TorchFunctionMode):
    """Counts device tensors that are created from Python values, including lists as indices."""

    def __init__(self, counts_by_line):
        super().__init__()
        self.counts_by_line = counts_by_line

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        creates_tensor = name in ("tensor", "new_tensor", "as_tensor") and result is not args[0]
        index = args[1] if name == "__getitem__" else ()
        index_parts = index if isinstance(index, tuple) else [index]
        has_list_index = any(isinstance(part, list) for part in index_parts)
        if (creates_tensor or has_list_index) and result.is_meta:
            self.counts_by_line[get_calling_line()] += 1
        return result


def count_synchronizations(function):
    counts_by_line = Counter()
    with LiteralCounter(counts_by_line), TransferCounter(counts_by_line):
        function()
    return counts_by_line


def test_count_synchronizations_detects_transfers_and_reads():
    points = torch.zeros(4, 3, device="meta")
    transfers = [
        lambda: points[:, [0, 2]],
        lambda: points.new_tensor([1]),
        lambda: torch.ones(3).to(points),
    ]
    for transfer in transfers:
        assert count_synchronizations(transfer)
    for read in (points.cpu, points.sum().item, points.nonzero):
        with pytest.raises(RuntimeError):
            count_synchronizations(read)
    assert not count_synchronizations(
        lambda: (2 * points[:, 1:] + torch.ones(2, device="meta")).sum()
    )


@pytest.mark.parametrize("model", TRAINABLE_MODELS)
@pytest.mark.slow
def test_training_step_has_no_synchronization(model):
    module = build_module(model, "size=small", "++optim.optimizer.fused=false").to("meta")
    target = sample_chair_clouds(2, 2048)
    scans = target[:, : module.network.input_points]
    batch = as_batch({"partial": scans, "complete": target, "edges": target[:, :256]})
    batch = apply_to_collection(batch, torch.Tensor, lambda tensor: tensor.to("meta"))
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    optimizer = module.make_optimizer(parameters)

    def run_step():
        terms, default_weights = compute_loss_terms(module.network, module.loss, batch)
        module.loss.weigh(terms, default_weights, step=5).total.backward()
        optimizer.step()

    run_step()  # the first step may fill caches
    assert not count_synchronizations(run_step)


@OWN_TRAINER
def test_fit_reads_values_only_on_logged_steps():
    steps_with_read = []

    class ReadRecorder(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if func in (torch.Tensor.item, torch.Tensor.__float__) and args[0].is_floating_point():
                steps_with_read.append(trainer.global_step)
            return func(*args, **(kwargs or {}))

    (cloud,) = sample_chair_clouds(1, 16)
    module = CompletionModule(torch.nn.Linear(3, 3), optimizer=torch.optim.SGD)
    trainer = make_quiet_trainer(max_epochs=1, log_every_n_steps=5, enable_progress_bar=True)

    with ReadRecorder():
        trainer.fit(module, DataLoader([(cloud, cloud)] * 12))

    assert steps_with_read == [4, 9]
    assert trainer.progress_bar_metrics["train/loss"] > 0


def test_instance_norm_on_device_keeps_channels_last_layout():
    volume = torch.empty(2, 8, 4, 4, 4, device="meta").to(memory_format=torch.channels_last_3d)
    normalized = instance_norm(volume, torch.empty(2, 16, device="meta"))
    assert normalized.stride() == volume.stride()


def test_disable_tf32_on_cuda_selects_ieee_and_restores_flags():
    convolution = torch.backends.cudnn.conv
    with disable_tf32(torch.device("cuda")):
        assert convolution.fp32_precision == torch.backends.cuda.matmul.fp32_precision == "ieee"
    assert convolution.fp32_precision == "tf32"
    assert torch.backends.cudnn.allow_tf32
