"""Conversion between a module's constructor arguments and the plain values in a checkpoint."""

import inspect
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from pointmend.errors import InputError
from pointmend.networks.checkpoint import ModelFile
from pointmend.training.optimizers import unpack_factory
from pointmend.utils.serialization import deserialize_value, get_class_name, serialize_value

_logger = logging.getLogger(__name__)
_SERIALIZED_ARGUMENTS = ("loss", "optimizer", "schedule")
_LOSS_PREFIX = "loss."
_FACTORY_BASE_CLASSES = {"__optimizer__": Optimizer, "__scheduler__": LRScheduler}  # by their tag


@dataclass
class MissingArgument:
    """Placeholder for a loss, optimizer or schedule that a checkpoint could not rebuild.

    It raises ``InputError`` when it is called, which only training does.

    Attributes:
        name: Name of the constructor argument.
        cause: Why it could not be rebuilt.
    """

    name: str
    cause: str

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise InputError(
            f"the checkpoint's {self.name} is missing, as {self.cause}; "
            f"pass {self.name}= to load_from_checkpoint"
        )


def serialize_factory(factory: Any) -> Any:
    """Convert the ``optimizer`` or the ``schedule`` of a module to plain values.

    Args:
        factory: An optimizer or scheduler class, a ``functools.partial`` of one, or anything else.

    Returns:
        The class name and the keyword arguments, or the result of ``serialize_value``.
    """
    constructor, options = unpack_factory(factory)
    for tag, base_class in _FACTORY_BASE_CLASSES.items():
        if isinstance(constructor, type) and issubclass(constructor, base_class):
            return {tag: get_class_name(constructor), "arguments": serialize_value(options)}
    return serialize_value(factory)


def restore_arguments(
    module_class: type[LightningModule], model_file: ModelFile, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """Rebuild the constructor arguments of a module from a model file.

    Args:
        module_class: ``CompletionModule`` or a subclass. It gets only arguments that it accepts.
        model_file: A checkpoint, or an exported model, which stores only the network.
        overrides: Arguments that replace the stored ones.

    Returns:
        Keyword arguments for ``module_class``.
    """
    stored = dict(model_file.checkpoint.get(module_class.CHECKPOINT_HYPER_PARAMS_KEY, {}))
    if model_file.checkpoint and not stored and not overrides.keys() >= {"loss", "optimizer"}:
        _logger.warning("%s stores no loss or optimizer; using CD-L1 and Adam", model_file.path)
    stored.pop("network", None)  # only a description
    if "optimizer" in overrides:
        stored.pop("lr", None)  # the new optimizer has its own

    parameters = inspect.signature(module_class).parameters
    parameter_kinds = {parameter.kind for parameter in parameters.values()}
    accepts_any_keyword = inspect.Parameter.VAR_KEYWORD in parameter_kinds
    arguments = dict(overrides)
    for name, value in stored.items():
        if name not in arguments and (name in parameters or accepts_any_keyword):
            is_serialized = name in _SERIALIZED_ARGUMENTS
            arguments[name] = _deserialize_argument(name, value) if is_serialized else value

    accepts_network = "network" in parameters or inspect.Parameter.VAR_POSITIONAL in parameter_kinds
    if accepts_network and "network" not in arguments:
        arguments["network"] = model_file.build_network(model_file.get_network_class())
    return arguments


def restore_state_dict(model_file: ModelFile, loss: nn.Module) -> dict[str, Tensor]:
    """Build the ``state_dict`` of a module from a model file.

    Args:
        model_file: A checkpoint or an exported model.
        loss: The module's loss. The file may hold another loss or none, so entries that only
            ``loss`` has keep their values, and loss entries that only the file has are dropped.

    Returns:
        The entries of the module.
    """
    stored = model_file.checkpoint.get("state_dict")
    if not stored:
        stored = {f"network.{name}": tensor for name, tensor in model_file.weights.items()}
    loss_state = loss.state_dict(prefix=_LOSS_PREFIX)
    return loss_state | {
        key: tensor
        for key, tensor in stored.items()
        if key in loss_state or not key.startswith(_LOSS_PREFIX)
    }


def _deserialize_argument(name: str, serialized: Any) -> Any:
    """Rebuild a loss, an optimizer factory or a schedule, or return a ``MissingArgument``."""
    try:
        for tag, base_class in _FACTORY_BASE_CLASSES.items():
            if isinstance(serialized, dict) and tag in serialized:
                constructor = _find_subclass(base_class, serialized[tag])
                return partial(constructor, **deserialize_value(serialized.get("arguments", {})))
        return deserialize_value(serialized)
    except InputError as error:
        return MissingArgument(name, str(error))


def _find_subclass(base_class: type, class_name: str) -> type:
    """Look up ``class_name`` among the subclasses of ``base_class`` that are already imported."""
    candidates = [
        subclass
        for subclass in _iterate_subclasses(base_class)
        if get_class_name(subclass) == class_name
    ]
    if not candidates:
        raise InputError(f"{class_name} is not imported here")
    # torch's experimental optimizers, in deeper modules, reuse the names of the standard ones.
    return min(candidates, key=lambda candidate: candidate.__module__.count("."))


def _iterate_subclasses(base_class: type) -> Iterator[type]:
    """Yield all direct and indirect subclasses."""
    subclasses: list[type] = base_class.__subclasses__()
    for subclass in subclasses:
        yield subclass
        yield from _iterate_subclasses(subclass)
