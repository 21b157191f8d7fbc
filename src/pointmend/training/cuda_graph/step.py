"""The choice between an eager step, a capture and a replay."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from pytorch_lightning import Trainer
from torch import Tensor, nn

from pointmend.data import Batch
from pointmend.errors import InputError
from pointmend.losses.weighted import Loss, WeightedLoss
from pointmend.training.cuda_graph import backend
from pointmend.training.cuda_graph.comparison import check_replay
from pointmend.training.cuda_graph.signature import (
    Signature,
    SignatureReader,
    collect_batch_tensors,
    describe_difference,
    replace_batch_tensors,
)
from pointmend.training.cuda_graph.update import LossValues, ParameterUpdate
from pointmend.training.step import EagerStep
from pointmend.utils.global_rng import serialize_host_rng_state

# Eager steps before a capture. They compile and tune kernels, and create the optimizer's state.
_WARMUP_STEP_COUNT = 2
# Steps that are compared with eager ones. The second has another batch than the capture had.
_COMPARED_STEP_COUNT = 2
STARTUP_STEP_COUNT = _WARMUP_STEP_COUNT + _COMPARED_STEP_COUNT
# Training stops when eager steps outnumber replays by this many.
_MAX_EXCESS_EAGER_STEP_COUNT = 20
_TORCH_DIRECTORY = Path(torch.__file__).parent


@dataclass
class _Graph:
    """The static buffers for the steps of one signature and, after the warmup, their graph."""

    signature: Signature
    inputs: dict[str, Tensor]
    step_count: int = 0
    replay: Callable[[], LossValues] | None = None

    def load_batch(self, batch: Batch) -> Batch:
        """Copy ``batch`` into the static buffers, and return a batch of those."""
        for name, tensor in collect_batch_tensors(batch).items():
            self.inputs[name].copy_(tensor)
        return replace_batch_tensors(batch, self.inputs)


class CapturedStep:
    """Runs the training steps of one ``Trainer.fit`` by replaying a CUDA graph.

    A step with another signature than the graph's, such as a smaller last batch, runs eagerly. If
    the new signature persists, it is captured in place of the old one.

    Args:
        trainer: The running Trainer, which has passed ``check_capture_requirements``.
        network: The network in training.
        loss: Its loss.
        forward_step: Computes the loss terms, with or without ``torch.compile``.

    Attributes:
        capture_count: Graphs that were captured.
        replay_count: Steps that were only replayed, without a comparison.
    """

    def __init__(
        self, trainer: Trainer, network: nn.Module, loss: WeightedLoss, forward_step: EagerStep
    ) -> None:
        self.capture_count = 0
        self.replay_count = 0
        self._trainer = trainer
        self._device = trainer.strategy.root_device
        self._backend = backend.CudaBackend(self._device)
        self._update = ParameterUpdate(trainer, network, loss, forward_step)
        self._signature_reader = SignatureReader(trainer, {"network": network, "loss": loss})
        self._graph: _Graph | None = None
        self._candidate: _Graph | None = None  # in its warmup
        self._eager_step_count = 0

    def __reduce__(self) -> tuple[type, tuple[()]]:
        # A graph holds the addresses of the parameters, so a copy of the module gets None.
        return type(None), ()

    def belongs_to(self, trainer: Trainer) -> bool:
        """Check whether this object was created for a Trainer's current fit.

        Args:
            trainer: A running Trainer.

        Returns:
            True if it steps that Trainer's optimizer, which each fit builds anew.
        """
        return self._update.optimizer is trainer.optimizers[0]

    def release_graph(self) -> None:
        """Free the graph's memory."""
        self._graph = None
        self._candidate = None

    def run(self, batch: Batch, norm_momentum: float | None) -> Loss:
        """Train on one batch.

        Args:
            batch: Scans, ``(B, N, 3)``, and targets, ``(B, M, 3)``, on the device.
            norm_momentum: Momentum of the batch norm layers, or None if it is not scheduled.

        Returns:
            The loss before the update, without gradients.

        Raises:
            InputError: The step cannot be captured, a replay differs from an eager step, or most
                steps differ in their signature.
        """
        self._update.assign_schedules(norm_momentum)
        graph = self._select_graph(batch, norm_momentum is not None)
        loss = self._run_eagerly(batch) if graph is None else self._run_graph(graph, batch)
        total, *terms = loss.values.clone()  # the next replay overwrites the original
        return Loss(total, dict(zip(loss.term_names, terms, strict=True)))

    def _select_graph(self, batch: Batch, schedules_momentum: bool) -> _Graph | None:
        """Return the graph for this step's signature, or None for an odd last batch."""
        signature = self._signature_reader.read(batch, schedules_momentum)
        if self._graph and self._graph.signature == signature:
            self._candidate = None
            return self._graph
        if self._candidate and self._candidate.signature == signature:
            return self._candidate
        previous = self._candidate or self._graph
        if previous and self._trainer.is_last_batch:
            return None
        if previous and self._eager_step_count > self.replay_count + _MAX_EXCESS_EAGER_STEP_COUNT:
            raise InputError(
                "cuda_graph=true needs the same shapes and options in most steps, but "
                f"{describe_difference(previous.signature, signature)}"
            )
        inputs = {
            name: torch.empty_like(tensor, memory_format=torch.contiguous_format)
            for name, tensor in collect_batch_tensors(batch).items()
        }
        self._candidate = _Graph(signature, inputs)
        return self._candidate

    def _run_graph(self, graph: _Graph, batch: Batch) -> LossValues:
        """Run the next step of ``graph``: a warmup step, a compared replay or a plain replay."""
        # The warmup uses the buffers too, or other strides could recompile during the capture.
        batch = graph.load_batch(batch)
        graph.step_count += 1
        if graph.step_count > STARTUP_STEP_COUNT:
            self.replay_count += 1
        else:
            self._eager_step_count += 1
        if graph.step_count <= _WARMUP_STEP_COUNT:
            return self._run_eagerly(batch)
        if graph.replay is None:
            self.release_graph()
            graph.replay = self._capture_update(batch)
            self._graph = graph
        if graph.step_count <= STARTUP_STEP_COUNT:
            state = self._update.group_state_tensors()
            check_replay(graph.replay, partial(self._run_eagerly, batch), state, self._device)
        return graph.replay()

    def _run_eagerly(self, batch: Batch) -> LossValues:
        return self._backend.run(partial(self._update.run, batch))

    def _capture_update(self, batch: Batch) -> Callable[[], LossValues]:
        """Capture an update on the static ``batch``, and return a function that replays it."""
        rng_state = serialize_host_rng_state(self._device)
        try:
            replay, loss = self._backend.capture(partial(self._update.run, batch, True))
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            raise InputError(
                f"cuda_graph=true cannot capture {_describe_capture_error(error)}. A captured step "
                "must not read the value of a tensor, or copy between the CPU and the device"
            ) from error
        if serialize_host_rng_state(self._device) != rng_state:
            raise InputError(
                "cuda_graph=true would freeze the random numbers that the step draws from Python, "
                "NumPy or torch's CPU generator; draw them with torch on the device"
            )
        self.capture_count += 1

        def replay_update() -> LossValues:
            replay()
            return loss

        return replay_update


def _describe_capture_error(error: BaseException) -> str:
    """Return the source line outside torch at which a capture failed, and the first error."""
    # Ending an invalidated capture raises a second error, which hides the cause.
    while isinstance(error.__context__, RuntimeError):
        error = error.__context__
    frames = traceback.extract_tb(error.__traceback__)
    outer_frames = [
        frame for frame in frames if not Path(frame.filename).is_relative_to(_TORCH_DIRECTORY)
    ]
    frame = (outer_frames or frames)[-1]
    message = str(error).partition("\n")[0].rstrip(".")
    return f"{frame.filename}:{frame.lineno}: {message}"
