"""The interface of a completion network: its base class, its inputs and its outputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Protocol, TypeGuard

from torch import Tensor, nn

from pointmend.errors import InputError
from pointmend.geometry.resampling import Padding
from pointmend.utils.serialization import record_arguments

# Derives the targets of one stage, (B, K, 3), from the complete clouds, (B, M, 3).
Labeller = Callable[[Tensor], Tensor]

# The lower bound on the ``scale`` argument of the networks that have one.
MIN_INPUT_SCALE = 1e-6

# The attributes by which any module can describe its inputs.
_INPUT_DECLARATIONS = (
    "input_points",
    "input_channels",
    "input_attributes",
    "conditions",
    "category_names",
)


class TrainingBatch(Protocol):
    """The part of ``pointmend.data.Batch`` that a network may read."""

    @property
    def partial(self) -> Tensor:
        """The partial clouds, ``(B, N, 3)``, with any further channels after xyz."""

    @property
    def complete(self) -> Tensor:
        """The target clouds, ``(B, M, 3)``."""

    @property
    def target_lengths(self) -> Tensor | None:
        """The number of valid points in each target, ``(B,)``, or None if none is padded."""

    @property
    def category(self) -> Tensor:
        """The index of each sample's category, ``(B,)``."""

    @property
    def extras(self) -> Mapping[str, Any]:
        """Additional entries of the batch, by name."""


@dataclass
class Completion:
    """The output of a completion network.

    Attributes:
        points: The completed clouds, ``(B, M, 3)``.
        stages: Intermediate clouds by name, each ``(B, K, 3)``, for losses and visualization. A
            stage that the network's arguments disable has K = 0, and both skip it.
        losses: Losses that the network computes itself, by name, each ``(B,)``. They are added to
            any training loss that does not give them a weight of 0. The keys may differ between
            steps.
        loss_weights: The weights of ``losses`` that the training loss does not set. The default
            is 1.
        labellers: For each stage with a target of its own, the function that derives that target,
            ``(B, K, 3)``, from the complete clouds.
    """

    points: Tensor
    stages: dict[str, Tensor] = field(default_factory=dict)
    losses: dict[str, Tensor] = field(default_factory=dict)
    loss_weights: Mapping[str, float] = field(default_factory=dict)
    labellers: Mapping[str, Labeller] = field(default_factory=dict)

    def stage(self, name: str) -> Tensor:
        """Look up a stage by name.

        Args:
            name: A key of ``stages``, or ``"final"`` for ``points``.

        Returns:
            The clouds of that stage, ``(B, K, 3)``.

        Raises:
            InputError: There is no such stage.
        """
        clouds = {**self.stages, "final": self.points}
        if name not in clouds:
            raise InputError(f"the network has no stage {name!r}, only {', '.join(clouds)}")
        return clouds[name]


def as_completion(output: object) -> Completion:
    """Convert the output of a network to a ``Completion``.

    Args:
        output: A ``Completion``; only its points, ``(B, M, 3)``; or a tuple or list
            ``(coarse, ..., fine)`` that ends with the points.

    Returns:
        ``output`` itself if it is a ``Completion``. The stages of a sequence are named ``coarse``,
        ``stage1``, ``stage2`` and so on, by their index. Entries that are not clouds are skipped.

    Raises:
        InputError: ``output`` has another type or shape.
    """
    if isinstance(output, Completion):
        return output
    *earlier, points = output if isinstance(output, tuple | list) and output else [output]
    if not _is_cloud_batch(points):
        actual = tuple(points.shape) if isinstance(points, Tensor) else type(points).__name__
        raise InputError(
            "a network must return points, (B, M, 3), a tuple that ends with them, or a "
            f"Completion, got {actual}"
        )
    stages = {
        f"stage{index}" if index else "coarse": clouds
        for index, clouds in enumerate(earlier)
        if _is_cloud_batch(clouds)
    }
    return Completion(points, stages)


def _is_cloud_batch(value: object) -> TypeGuard[Tensor]:
    """Return whether ``value`` is a tensor of shape ``(B, M, 3)``."""
    return isinstance(value, Tensor) and value.ndim == 3 and value.shape[2] == 3


class CompletionNetwork(nn.Module):
    """The base class of networks that map partial clouds, ``(B, N, 3)``, to a ``Completion``.

    A subclass only has to implement ``forward``. Model files store the constructor arguments, so
    these must be numbers, strings, paths, tensors, arrays, or lists, tuples and dicts of them.
    ``pointmend.networks.protocols`` defines the optional methods that ``complete`` can use.

    Attributes:
        input_points: N, the number of points that data loaders and ``complete`` resample scans to.
        conditions: Names of the batch entries that ``forward`` and ``predict`` get as keyword
            arguments, in training, validation, test and prediction.
        input_attributes: Names of the per-point values, such as ``"normal"`` and ``"color"``, that
            follow xyz in ``partial``, in this order.
        input_channels: The size of the last dimension of ``partial``. Training sets it.
        category_names: The categories that the condition ``category`` indexes. Training with a
            DataModule sets them, and model files store them.
        padding: How a smaller scan is padded: with ``"random"`` repeats, ``"zeros"`` or
            ``"cyclic"`` repeats.
        any_output_count: Whether ``predict`` returns exactly ``n_points`` points.
        fixed_frame: Whether the network works only in the canonical frame. If so, ``complete``
            estimates that frame and the up axis with the shipped model.
        labellers: The ``labellers`` of the network's outputs, so that a dataset can cache their
            results.
        extras: The keys of ``batch.extras`` that ``training_forward`` can use, for datasets that
            compute them only on request.
    """

    input_points: int = 2048
    conditions: Sequence[str] = ()
    input_attributes: Sequence[str] = ()
    input_channels: int = 3
    category_names: Sequence[str] = ()
    padding: Padding = "random"
    any_output_count: bool = False
    fixed_frame: bool = False
    labellers: Mapping[str, Labeller] = MappingProxyType({})
    extras: tuple[str, ...] = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        record_arguments(cls)

    def select_conditions(self, batch: TrainingBatch) -> dict[str, Any]:
        """Select the keyword arguments of ``forward`` and ``predict`` from a batch.

        Args:
            batch: Has an entry for each of ``conditions``.

        Returns:
            Those entries by name.

        Raises:
            InputError: The batch lacks one.
        """
        conditions = {}
        for name in self.conditions:
            if name in batch.extras:
                conditions[name] = batch.extras[name]
            elif name == "category":
                conditions[name] = batch.category
            else:
                raise InputError(f"the network needs {name!r}, and the batch has no such entry")
        return conditions

    def training_forward(self, batch: TrainingBatch) -> Completion:
        """Run the forward pass of a training step. Override it to read the targets.

        Args:
            batch: The partial clouds, their targets and any extras.

        Returns:
            By default, the result of ``forward`` for ``batch.partial`` and the conditions.
        """
        return as_completion(self(batch.partial, **self.select_conditions(batch)))

    def predict(self, partial: Tensor, n_points: int | None = None, **conditions: Any) -> Tensor:
        """Compute only the completed points. Override it to skip work for other outputs.

        Args:
            partial: Scans in the canonical frame, ``(B, N, 3)``.
            n_points: The requested output size. It is ignored unless ``any_output_count`` is set.
            **conditions: One for each name in ``conditions``.

        Returns:
            ``(B, M, 3)``.
        """
        return as_completion(self(partial, **conditions)).points

    def predicted_lengths(self, partial: Tensor) -> Tensor | None:
        """Count the valid points of ``predict(partial)``, which are the ones that metrics read.

        Args:
            partial: ``(B, N, 3)``.

        Returns:
            The counts, ``(B,)``, if the remaining points are copies that pad the batch. None means
            that all points are valid.
        """
        return None

    def predict_unplaced(
        self, partial: Tensor, n_points: int | None = None, **conditions: Any
    ) -> Tensor:
        """Predict for scans whose heading and complete extent are unknown.

        Override it if the network can estimate them.

        Args:
            partial: Upright scans, ``(B, N, 3)``, each normalized to its own bounding box.
            n_points: As for ``predict``.
            **conditions: As for ``predict``.

        Returns:
            ``(B, M, 3)``. By default, the result of ``predict``.
        """
        return self.predict(partial, n_points, **conditions)

    def use_references(self, shapes: Callable[[], Sequence[Tensor]]) -> None:
        """Receive the training shapes before an evaluation. Retrieval methods override it.

        Args:
            shapes: Returns the complete clouds of the training split, each ``(M, 3)``.
        """


class ModuleAdapter(CompletionNetwork):
    """Gives any ``nn.Module`` the interface of a ``CompletionNetwork``.

    Args:
        module: Maps ``(B, N, 3)`` to anything that ``as_completion`` accepts. Its
            ``training_forward`` and the attributes that describe its inputs, such as
            ``input_points`` and ``conditions``, are used if it has them.
    """

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module
        self.training = module.training
        for name in _INPUT_DECLARATIONS:
            value = getattr(module, name, None)
            if value is not None and not callable(value):  # a layer may have the same name
                setattr(self, name, value)

    def forward(self, partial: Tensor, **conditions: Any) -> Completion:
        return as_completion(self.module(partial, **conditions))

    def training_forward(self, batch: TrainingBatch) -> Completion:
        return getattr(self.module, "training_forward", super().training_forward)(batch)


def as_network(module: nn.Module) -> CompletionNetwork:
    """Convert a module to a ``CompletionNetwork``.

    Args:
        module: A ``CompletionNetwork``, or any module from ``(B, N, 3)`` to ``(B, M, 3)``.

    Returns:
        ``module`` itself, or an adapter that shares its parameters.

    Raises:
        InputError: ``module`` is not an ``nn.Module``.
    """
    if not isinstance(module, nn.Module):
        raise InputError(f"a network must be a torch.nn.Module, got {type(module).__name__}")
    return module if isinstance(module, CompletionNetwork) else ModuleAdapter(module)


def takes_only_points(network: CompletionNetwork) -> bool:
    """Check whether a network needs nothing but coordinates.

    Args:
        network: Any network.

    Returns:
        False if it has conditions, or more than three input channels.
    """
    return not (network.conditions or network.input_attributes or network.input_channels > 3)


def check_takes_only_points(network: CompletionNetwork, action: str) -> None:
    """Raise ``InputError`` unless a network needs nothing but coordinates.

    Args:
        network: Any network.
        action: What supports only such networks, for the message.
    """
    if not takes_only_points(network):
        names = ", ".join([*network.input_attributes, *network.conditions])
        raise InputError(
            f"{action} passes only xyz to a network, and this one needs "
            f"{names or f'{network.input_channels} input channels'}"
        )
