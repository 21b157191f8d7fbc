"""The values that a CUDA graph freezes. A graph is replayed only while they are unchanged."""

from collections.abc import Iterator
from typing import Any

from pytorch_lightning import Trainer
from torch import Tensor, nn

from pointmend.data import Batch
from pointmend.training.step import has_tensor_momentum

type Signature = dict[str, object]  # by a name for messages

_ABSENT = "absent"
# The learning rate is a tensor in the graph, and schedulers add the second key.
_UNFROZEN_GROUP_KEYS = ("params", "lr", "initial_lr")


def collect_batch_tensors(batch: Batch) -> dict[str, Tensor]:
    """List the tensors of a batch.

    Args:
        batch: Any batch.

    Returns:
        The tensors by field name. Those of ``extras`` are named ``extras.<name>``.
    """
    entries = batch._asdict() | {f"extras.{name}": value for name, value in batch.extras.items()}
    return {name: value for name, value in entries.items() if isinstance(value, Tensor)}


def replace_batch_tensors(batch: Batch, tensors: dict[str, Tensor]) -> Batch:
    """Replace the tensors of a batch.

    Args:
        batch: Provides the entries that are no tensors.
        tensors: Named as by ``collect_batch_tensors``.

    Returns:
        A new batch.
    """
    fields: dict[str, Any] = {name: tensors[name] for name in batch._fields if name in tensors}
    extras = {name: tensors.get(f"extras.{name}", value) for name, value in batch.extras.items()}
    return batch._replace(**fields, extras=extras)


def describe_difference(expected: Signature, actual: Signature) -> str:
    """Describe the first entry in which two signatures differ.

    Args:
        expected: The earlier signature.
        actual: A later signature, which is not equal to it.

    Returns:
        The name of the entry, with both values.
    """
    changes = (
        (name, expected.get(name, _ABSENT), actual.get(name, _ABSENT)) for name in expected | actual
    )
    return next(f"{name} changed from {old} to {new}" for name, old, new in changes if old != new)


class SignatureReader:
    """Reads the shapes of a batch, and the Python values and addresses that a step depends on.

    Those are the options of the optimizer and the Trainer, and each layer's numeric attributes
    (such as ``training`` or a dropout probability), parameters and buffers. The attributes are
    listed once, because this runs at every step.

    Args:
        trainer: The running Trainer.
        modules: The network and the loss, by name.
    """

    def __init__(self, trainer: Trainer, modules: dict[str, nn.Module]) -> None:
        self._trainer = trainer
        # Each entry is a name for messages, a dict, and a key of that dict.
        self._attributes: list[tuple[str, dict[str, Any], str]] = []
        self._tensors: list[tuple[str, dict[str, Any], str]] = []
        self._momentum_names: list[str] = []
        self._add_attributes("optimizer", trainer.optimizers[0])
        for module_name, module in modules.items():
            for path, layer in module.named_modules(prefix=module_name):
                self._add_attributes(path, layer)
                for entries in (layer._parameters, layer._buffers):
                    self._tensors += [(f"{path}.{key}", entries, key) for key in entries]
                if has_tensor_momentum(layer):
                    self._momentum_names.append(f"{path}.momentum")

    def _add_attributes(self, path: str, owner: object) -> None:
        attributes = vars(owner)
        for key, value in attributes.items():
            if isinstance(value, int | float):
                self._attributes.append((f"{path}.{key}", attributes, key))

    def read(self, batch: Batch, schedules_momentum: bool) -> Signature:
        """Read the signature of the current step.

        Args:
            batch: The batch of the step.
            schedules_momentum: Whether the batch norm layers get their momentum as a tensor.

        Returns:
            Values that are equal for all steps that one graph can run.
        """
        signature: Signature = {
            f"batch.{name}": (tuple(tensor.shape), tensor.dtype)
            for name, tensor in collect_batch_tensors(batch).items()
        }
        signature["batch.padded"] = batch.padded
        signature.update(self._read_options())
        for name, attributes, key in self._attributes:
            signature[name] = attributes.get(key)
        for name, entries, key in self._tensors:
            tensor = entries.get(key)
            if tensor is not None:
                signature[name] = ("address", tensor.data_ptr(), tensor.requires_grad)
        if schedules_momentum:
            signature.update(dict.fromkeys(self._momentum_names, "scheduled"))
        return signature

    def _read_options(self) -> Iterator[tuple[str, object]]:
        """Yield the names and values of the Trainer's and the optimizer's options."""
        for key in ("accumulate_grad_batches", "gradient_clip_val", "gradient_clip_algorithm"):
            yield f"trainer.{key}", getattr(self._trainer, key)
        for index, group in enumerate(self._trainer.optimizers[0].param_groups):
            yield f"the size of parameter group {index}", len(group["params"])
            for key, value in group.items():
                if key not in _UNFROZEN_GROUP_KEYS:
                    yield f"{key} of parameter group {index}", value
