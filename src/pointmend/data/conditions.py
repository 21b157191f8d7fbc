"""A network's inputs besides coordinates: their way from a source or a loader into a batch.

Per-point values must follow their points through dropout, corruption and resampling. So the scan
carries the row number of each point as a fourth column, and the values are gathered at the end.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from pointmend.data.batch import Batch, InputSpec, Sample, as_batch
from pointmend.data.categories import get_category_name
from pointmend.data.source import Drawn, Source
from pointmend.errors import InputError
from pointmend.networks.base import CompletionNetwork
from pointmend.networks.conditions import CATEGORY, find_category_index

# The extra that holds a scan's columns after xyz, if the network does not name them.
UNNAMED_CHANNELS = "channels"


def describe_inputs(network: CompletionNetwork) -> InputSpec:
    """Read and validate a network's declaration of its inputs.

    Args:
        network: Any network.

    Returns:
        Its conditions, its input attributes, and the standard names of its categories.
    """
    for name in InputSpec._fields:
        names = getattr(network, name)
        if isinstance(names, str) or not all(isinstance(item, str) for item in names):
            raise InputError(f"a network's {name} must be a tuple of strings, got {names!r}")
    return InputSpec(
        tuple(network.conditions),
        tuple(network.input_attributes),
        tuple(map(get_category_name, network.category_names)),
    )


def list_source_inputs(spec: InputSpec) -> list[str]:
    """List the extras that a source must draw for a network.

    Args:
        spec: The network's inputs.

    Returns:
        Their names, except ``category``, which every dataset has.
    """
    return [name for name in (*spec.input_attributes, *spec.conditions) if name != CATEGORY]


def number_scan_rows(drawn: Drawn, spec: InputSpec, source: Source) -> tuple[Drawn, list[str]]:
    """Check that a sample has a network's inputs, and prepare its per-point values for resampling.

    Args:
        drawn: A sample before augmentation. Its scan may have columns after xyz.
        spec: The network's inputs.
        source: An extra in its ``extra_shapes`` is never per point.

    Returns:
        The sample, and the names of its per-point extras, each ``(L, C)``. If it has any, its scan
        is ``(L, 4)``, and the last column counts the rows from 1, as zero padding gives 0.
    """
    scan = drawn.scan
    extras = drawn.extras | _name_scan_channels(scan, spec.input_attributes)
    point_names = [UNNAMED_CHANNELS] if scan.shape[1] > 3 and UNNAMED_CHANNELS in extras else []
    for name in dict.fromkeys(list_source_inputs(spec)):
        if name not in extras:
            raise InputError(
                f"the network needs {name!r}, which this dataset does not provide; "
                "docs/conditioning.md lists what each does"
            )
        values = np.asarray(extras[name])
        if values.ndim == 1 and name in spec.input_attributes:
            values = values[:, None]
        extras[name] = values
        if values.ndim == 2 and len(values) == len(scan) and name not in source.extra_shapes:
            point_names.append(name)
        elif name in spec.input_attributes:
            raise InputError(
                f"{name!r} must have a row for each point of the scan, ({len(scan)}, C), "
                f"got {values.shape}"
            )
    if point_names:
        scan = np.column_stack([scan[:, :3], np.arange(1, len(scan) + 1, dtype=scan.dtype)])
    return Drawn(scan, drawn.complete, extras), point_names


def _name_scan_channels(scan: np.ndarray, attribute_names: Sequence[str]) -> dict[str, np.ndarray]:
    """Split the columns after xyz of ``scan``, ``(L, C)``, equally among the names."""
    channels = scan[:, 3:]
    if channels.shape[1] == 0:
        return {}
    if not attribute_names:
        return {UNNAMED_CHANNELS: channels}
    if len(attribute_names) > 1 and channels.shape[1] != 3 * len(attribute_names):
        raise InputError(
            f"a scan's {channels.shape[1]} columns after xyz are not three for each of "
            f"{', '.join(attribute_names)}; return those as extras of Source.draw"
        )
    return dict(zip(attribute_names, np.hsplit(channels, len(attribute_names)), strict=True))


def gather_inputs(
    sample: Sample, spec: InputSpec, point_names: Sequence[str], category_name: str
) -> Sample:
    """Move a network's inputs from a sample's extras to its channels and conditions.

    Args:
        sample: Made from a result of ``number_scan_rows``, by augmentation and resampling.
        spec: The network's inputs.
        point_names: The other result of ``number_scan_rows``.
        category_name: The sample's category.

    Returns:
        The final sample, whose per-point values have a row for each point of ``partial``.
    """
    extras = dict(sample.extras)
    if point_names:
        row_numbers = sample.partial[:, 3].astype(np.intp)
        for name in point_names:
            extras[name] = extras[name].take(row_numbers - 1, axis=0)
            extras[name][row_numbers == 0] = 0
        channel_names = spec.input_attributes or {UNNAMED_CHANNELS}.intersection(point_names)
        columns = [sample.partial[:, :3], *(extras[name] for name in channel_names)]
        sample = sample._replace(partial=np.hstack(columns), scan=sample.scan[:, :3])
    if CATEGORY in spec.conditions and CATEGORY not in extras:
        category_index = find_category_index(get_category_name(category_name), spec.category_names)
        extras[CATEGORY] = np.array(category_index)
    conditions = {name: np.asarray(extras.pop(name)) for name in spec.conditions}
    extras = {name: values for name, values in extras.items() if name not in point_names}
    return sample._replace(extras=extras, conditions=conditions)


def prepare_batch(batch: object, network: CompletionNetwork) -> Batch:
    """Convert any supported batch, and give it the inputs of a network, on the network's device.

    Args:
        batch: Anything that ``as_batch`` accepts.
        network: Floating-point inputs get the dtype of its parameters.

    Returns:
        A batch whose ``partial`` has the input attributes, and whose ``extras`` have the
        conditions. Nothing else is moved.

    Raises:
        InputError: The batch lacks an input.
    """
    parameter = next(network.parameters(), None)
    converted = as_batch(batch, torch.float32 if parameter is None else parameter.dtype)
    partial = converted.partial.to(None if parameter is None else parameter.device)
    if not (network.conditions or network.input_attributes):
        return converted._replace(partial=partial)

    spec = describe_inputs(network)
    extras = dict(converted.extras)
    if isinstance(batch, Batch) and CATEGORY in spec.conditions and CATEGORY not in extras:
        if spec.category_names:  # which may be in another order than those of the batch's split
            raise InputError(
                "this loader does not use the network's category_names; pass its DataModule to "
                "the Trainer, or call data.adapt_to(network)"
            )
        extras[CATEGORY] = batch.category
    if spec.input_attributes and partial.shape[2] == 3:
        attributes = [_get_entry(extras, name).to(partial) for name in spec.input_attributes]
        partial = torch.cat([partial, *map(torch.atleast_3d, attributes)], dim=2)

    def move_tensor(tensor: Tensor) -> Tensor:
        return tensor.to(partial) if tensor.is_floating_point() else tensor.to(partial.device)

    for name in spec.conditions:
        value = _get_entry(extras, name)
        if name == CATEGORY and isinstance(value, Sequence):
            names = map(get_category_name, value)
            value = torch.tensor([find_category_index(item, spec.category_names) for item in names])
        extras[name] = tree_map_only(Tensor, move_tensor, value)
    return converted._replace(partial=partial, extras=extras)


def _get_entry(entries: Mapping[str, Any], name: str) -> Any:
    """Return the entry ``name`` of a batch, or raise ``InputError``."""
    if name not in entries:
        raise InputError(
            f"the network needs {name!r}, and the batch has only {['partial', *entries]}"
        )
    return entries[name]
