"""Training labels that are derived from the complete cloud, such as its edge points."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from pointmend.data.edges import EdgeLabelProvider
from pointmend.data.source import Source
from pointmend.geometry.edges import EdgeLabeller


class LabelProvider(Protocol):
    """The interface of one kind of label, which is a point set for each complete cloud."""

    def compute(self, complete: Tensor) -> Tensor:
        """Compute the labels of a batch.

        Args:
            complete: Complete clouds, ``(B, M, 3)``.

        Returns:
            The label points, ``(B, K, 3)``.
        """

    def bind(self, source: Source) -> Callable[[int], np.ndarray]:
        """Load or precompute the labels of a split whose shapes do not vary between draws.

        Args:
            source: The split.

        Returns:
            A function from a shape index to its label points, ``(K, 3)``.
        """


# By the type of the DataModule field that configures the label.
_PROVIDER_CLASSES: dict[type, Callable[[Any], LabelProvider]] = {EdgeLabeller: EdgeLabelProvider}


def find_label_providers(data_module: Any) -> dict[str, LabelProvider]:
    """Create a provider for each label that a DataModule has settings for.

    Args:
        data_module: A dataclass instance.

    Returns:
        The providers by field name, which is also the label's key in ``Batch.extras``.
    """
    values = {field.name: getattr(data_module, field.name, None) for field in fields(data_module)}
    return {
        name: provider_class(value)
        for name, value in values.items()
        for settings_class, provider_class in _PROVIDER_CLASSES.items()
        if isinstance(value, settings_class)
    }
