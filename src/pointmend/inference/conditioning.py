"""Completion of scans with a network that needs more than their coordinates."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pointmend.errors import InputError
from pointmend.geometry.neighbors import find_nearest
from pointmend.inference.prediction import PointShape, fill
from pointmend.inference.preprocess.placed_scan import PlacedScan
from pointmend.io.conditions import read_condition_file
from pointmend.networks.base import CompletionNetwork
from pointmend.networks.conditions import (
    CATEGORY,
    find_category_index,
    get_attribute_name,
    read_point_input,
)


def convert_conditions(network: CompletionNetwork, conditions: Mapping[str, Any]) -> dict[str, Any]:
    """Validate the conditions that a caller gives for all scans, and add a batch dimension.

    Args:
        network: The network that takes them.
        conditions: By name: an array, a tensor, a number or a string, as in one sample, or a
            ``Path`` for ``read_condition_file``. ``category`` may be one of ``category_names``.

    Returns:
        Each as a batch of size 1: a tensor, or a list of one string.
    """
    converted: dict[str, Any] = {}
    for name, value in conditions.items():
        if name not in network.conditions:
            raise InputError(
                f"the network has no condition {name!r}; its conditions are "
                f"{list(network.conditions)}"
            )
        if isinstance(value, Path):
            array = read_condition_file(value)
            value = array.item() if array.dtype.kind == "U" else array
        if name == CATEGORY and isinstance(value, str):
            value = find_category_index(value, network.category_names)
        try:
            converted[name] = [value] if isinstance(value, str) else torch.as_tensor(value)[None]
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"the condition {name!r} must be numbers or text: {error}") from error
    return converted


def predict_conditioned(
    network: CompletionNetwork,
    scan: PlacedScan,
    conditions: Mapping[str, Any],
    n_points: int | None,
    is_canonical: bool,
) -> PointShape:
    """Predict the points of one scan's complete shape.

    Args:
        network: Has conditions or input attributes.
        scan: Its cloud provides the per-point inputs.
        conditions: The result of ``convert_conditions``.
        n_points: As for ``fill``.
        is_canonical: As ``canonical`` of ``fill``.

    Returns:
        The shape, in the network's frame.

    Raises:
        InputError: An input is in neither ``scan`` nor ``conditions``.
    """
    bound_network = _BoundNetwork(network, scan, conditions)
    (points,) = fill(bound_network, [scan.core], n_points, is_canonical)
    return PointShape(points, bound_network, scan.core, is_canonical)


class _BoundNetwork(CompletionNetwork):
    """A network with the attributes and conditions of one scan, which takes only coordinates."""

    def __init__(
        self, network: CompletionNetwork, scan: PlacedScan, conditions: Mapping[str, Any]
    ) -> None:
        super().__init__()
        if network.input_channels > 3 and not network.input_attributes:
            raise InputError(
                f"the network takes {network.input_channels} channels, and does not name those "
                'after xyz; set its input_attributes, such as ("normal",)'
            )
        self.network = network
        self.input_points = network.input_points
        self.padding = network.padding
        self.any_output_count = network.any_output_count
        self._core = scan.core
        self._conditions = conditions
        names = [*network.input_attributes, *network.conditions]
        self._attributes = {
            name: _read_attribute(scan, name, network) for name in names if name not in conditions
        }

    def predict(self, partial: Tensor, n_points: int | None = None, **_: Any) -> Tensor:
        return self._call_method(self.network.predict, partial, n_points)

    def predict_unplaced(self, partial: Tensor, n_points: int | None = None, **_: Any) -> Tensor:
        return self._call_method(self.network.predict_unplaced, partial, n_points)

    def _call_method(
        self, predict: Callable[..., Tensor], partial: Tensor, n_points: int | None
    ) -> Tensor:
        """Call a method of the network, whose inputs may have shapes that it does not accept."""
        inputs, conditions = self._build_inputs(partial)
        try:
            return predict(inputs, n_points, **conditions)
        except (RuntimeError, IndexError, TypeError, AttributeError) as error:
            shapes = {
                name: tuple(value.shape) if isinstance(value, Tensor) else value
                for name, value in {"partial": inputs, **conditions}.items()
            }
            cause = str(error).partition("\n")[0]
            raise InputError(f"the network fails on the inputs {shapes}: {cause}") from error

    def _build_inputs(self, partial: Tensor) -> tuple[Tensor, dict[str, Any]]:
        """Return the channels and conditions for ``partial``, ``(1, N, 3)``, from the core."""
        points = partial[0].float().numpy(force=True)
        _, indices = find_nearest(points, self._core)
        is_padding = ~points.any(1, keepdims=True) & (self.padding == "zeros")
        values = dict(self._conditions)
        for name, attribute in self._attributes.items():
            values[name] = torch.from_numpy(np.where(is_padding, 0, attribute[indices]))[None]
        for name, value in values.items():
            if isinstance(value, Tensor):
                values[name] = value.to(partial if value.is_floating_point() else partial.device)
        channels = [values[name].to(partial) for name in self.network.input_attributes]
        conditions = {name: values[name] for name in self.network.conditions}
        return torch.cat([partial, *channels], dim=2), conditions


def _read_attribute(scan: PlacedScan, name: str, network: CompletionNetwork) -> np.ndarray:
    """Return an input of ``network`` for each point of ``scan.core``, ``(N, C)``, in its frame."""
    point_names = {"normal", "color", *network.input_attributes, *scan.cloud.attributes}
    if name == CATEGORY or get_attribute_name(name) not in point_names:
        choices = "|".join(network.category_names) if name == CATEGORY else ""
        raise InputError(
            f"the network needs the condition {name!r}, which the scan does not have; pass "
            f"--condition {name}={choices or 'VALUE'}, or conditions= to pointmend.load"
        )
    return read_point_input(scan.cloud, name, scan.placement.rotation, scan.rows.core)
