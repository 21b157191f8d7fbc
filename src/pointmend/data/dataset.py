"""The torch ``Dataset`` that draws samples from a ``Source``.

Every sample is a deterministic function of the seed, shape, view and epoch. It does not depend on
the number of workers or processes, or on whether the run was resumed.
"""

import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import get_args

import numpy as np
from torch.utils.data import Dataset

from pointmend.data.augmentation import Augmentation
from pointmend.data.batch import InputSpec, Sample, StaticCollator
from pointmend.data.conditions import (
    UNNAMED_CHANNELS,
    gather_inputs,
    list_source_inputs,
    number_scan_rows,
)
from pointmend.data.corruption import Corruption
from pointmend.data.source import Drawn, ExtraKind, Source
from pointmend.errors import InputError
from pointmend.geometry.occlusion import Occlusion
from pointmend.geometry.resampling import Padding, resample_points
from pointmend.networks.conditions import get_attribute_name

_DEFAULT_EXTRA_KINDS: dict[str, ExtraKind] = {"normal": "directions", "color": "neither"}

# Corruption has a separate random stream, so that it changes no other draw.
_CORRUPTION_STREAM = 1


@dataclass
class CompletionDataset(Dataset[Sample]):
    """The samples of one split, indexed by ``index`` or by ``(index, epoch)``.

    Attributes:
        source: The split's shapes.
        input_points: Scans are subsampled or padded to this number of points.
        occlusion: Replaces the source's scans with occluded targets. The occlusion is centered on
            a random point if ``training``, and on the first point otherwise.
        seed: Seed of all random sampling.
        training: Whether samples come from ``Source.draw``.
        target_points: Larger targets are subsampled to this number of points. None keeps all.
        all_views: Whether every view is an item. Otherwise every shape is an item, and its view
            cycles with the epoch.
        augment: Augmentation of each sample.
        inputs: What the network needs besides coordinates.
        labels: Functions from a shape index to points, ``(K, 3)``, which are added to ``extras``.
        requested_extras: Names of the extras to request from ``Source.draw``.
        padding: How a scan with fewer than ``input_points`` points is padded.
        corruption: Corruption of each sample, before its scan is resampled.
    """

    source: Source
    input_points: int
    occlusion: Occlusion | None = None
    seed: int = 0
    training: bool = False
    target_points: int | None = None
    all_views: bool = False
    augment: Augmentation | None = None
    labels: dict[str, Callable[[int], np.ndarray]] = field(default_factory=dict)
    requested_extras: Collection[str] = ()
    padding: Padding = "random"
    corruption: Corruption | None = None
    inputs: InputSpec = field(default_factory=InputSpec)

    def __post_init__(self) -> None:
        shapes = self.source.shapes
        self.categories = sorted({shape.category for shape in shapes})
        item_counts = [shape.views if self.all_views else 1 for shape in shapes]
        self._item_offsets = np.cumsum([0, *item_counts])

    def __len__(self) -> int:
        return int(self._item_offsets[-1])

    def __getitem__(self, key: int | tuple[int, int]) -> Sample:
        item_index, epoch = key if isinstance(key, tuple) else (key, 0)
        shape_index, view = self._locate_item(item_index, epoch)
        shape = self.source.shapes[shape_index]
        rng = np.random.default_rng([self.seed, self._hash_shape(shape_index), view, epoch])

        drawn = self._draw_sample(shape_index, view, rng)
        (scan, complete, extras), point_names = number_scan_rows(drawn, self.inputs, self.source)
        extras |= {name: get_label(shape_index) for name, get_label in self.labels.items()}
        if self.augment:
            drawn = Drawn(scan, complete, extras)
            scan, complete, extras = self._apply_augmentation(self.augment, drawn, rng)
        if self.corruption:
            drawn = Drawn(scan, complete, extras)
            corruption_rng = self._make_corruption_rng(shape_index)
            scan, complete, extras = self._apply_augmentation(
                self.corruption, drawn, corruption_rng
            )
        partial = resample_points(scan, self.input_points, rng, self.padding)
        category_index = self.categories.index(shape.category)
        sample = Sample(partial, complete, scan, shape_index, category_index, extras)
        return gather_inputs(sample, self.inputs, point_names, shape.category)

    def check_inputs(self) -> None:
        """Raise ``InputError`` if the first sample of a category lacks an input of the network."""
        if self.inputs.conditions or self.inputs.input_attributes:
            shape_categories = [shape.category for shape in self.source.shapes]
            for category in self.categories:
                self[int(self._item_offsets[shape_categories.index(category)])]

    def restore(self, shape_index: int, points: np.ndarray) -> np.ndarray:
        """Undo the rotation of ``corruption``, and then apply ``Source.restore``.

        Args:
            shape_index: Index into ``source.shapes``.
            points: Points in the frame of that shape's sample, ``(M, 3)``.

        Returns:
            The points in the coordinates of the dataset's files, ``(M, 3)``.
        """
        if self.corruption and self.corruption.changes_frame:
            rng = self._make_corruption_rng(shape_index)
            points = points @ self.corruption.sample_rotation(rng)
        return self.source.restore(shape_index, points)

    def build_static_collator(self) -> StaticCollator:
        """Build the ``collate_fn`` that gives this split's training batches static shapes."""
        target_sizes = self.source.count_target_points(self.target_points)
        # With occlusion, samples do not come from Source.draw, and so have none of its extras.
        extra_names = () if self.occlusion else self.requested_extras
        return StaticCollator(
            target_size=int(target_sizes.max()),
            has_smaller_targets=bool(target_sizes.min() < target_sizes.max()),
            extra_shapes={
                name: shape
                for name, shape in self.source.extra_shapes.items()
                if name in extra_names
            },
        )

    def _hash_shape(self, shape_index: int) -> int:
        """Return the part of a sample's seed that identifies its shape."""
        return zlib.crc32(self.source.get_seed_name(shape_index).encode(errors="surrogateescape"))

    def _make_corruption_rng(self, shape_index: int) -> np.random.Generator:
        """Create the generator of a shape's corruption."""
        entropy = [self.seed, self._hash_shape(shape_index)]
        return np.random.default_rng(
            np.random.SeedSequence(entropy, spawn_key=[_CORRUPTION_STREAM])
        )

    def _locate_item(self, item_index: int, epoch: int) -> tuple[int, int]:
        """Return the shape index and the view of an item."""
        position = range(len(self))[item_index]  # raises IndexError, which ends iteration
        shape_index = int(self._item_offsets.searchsorted(position, side="right")) - 1
        if self.all_views:
            return shape_index, item_index - int(self._item_offsets[shape_index])
        return shape_index, epoch % self.source.shapes[shape_index].views

    def _draw_sample(self, shape_index: int, view: int, rng: np.random.Generator) -> Drawn:
        """Draw the scan, the target and the source's extras, before augmentation."""
        source = self.source
        if self.occlusion:
            return self._draw_occluded_sample(self.occlusion, shape_index, view, rng)
        input_names = list_source_inputs(self.inputs)
        if self.training:
            names = {*self.requested_extras, *input_names}
            return source.draw(shape_index, view, rng, self.target_points, names)
        return source.draw_for_evaluation(shape_index, view, rng, input_names)

    def _draw_occluded_sample(
        self, occlusion: Occlusion, shape_index: int, view: int, rng: np.random.Generator
    ) -> Drawn:
        """Cut a scan from the target. Its only extras are the network's inputs."""
        source = self.source
        cloud = source.occludable(shape_index)
        # Drawn in evaluation too, where it is unused: later draws depend on it.
        random_index = int(rng.integers(len(cloud)))
        scan = occlusion.apply(cloud, random_index if self.training else 0)
        if self.target_points:
            target = source.sample(shape_index, self.target_points, rng)
        else:
            target = source.complete(shape_index)
        input_names = list_source_inputs(self.inputs)
        if not input_names:
            return Drawn(scan, target, {})
        original = source.draw_for_evaluation(shape_index, view, rng.spawn(1)[0], input_names)
        original, point_names = number_scan_rows(original, self.inputs, source)
        if point_names:
            raise InputError(
                f"occlusion replaces the dataset's scans, which have the network's {point_names[0]}"
            )
        return Drawn(scan, target, {name: original.extras[name] for name in input_names})

    def _get_extra_kind(self, name: str, values: np.ndarray) -> ExtraKind:
        """Return the declared kind of an extra, after checking it against the array's shape."""
        kind = "points" if name in self.labels else self.source.extra_kinds.get(name)
        has_coordinates = values.shape[-1:] == (3,)
        if has_coordinates:
            kind = kind or _DEFAULT_EXTRA_KINDS.get(get_attribute_name(name))
        if name == UNNAMED_CHANNELS and kind is None and values.shape[-1] >= 3:
            raise InputError(
                f"a scan's {values.shape[-1]} columns after xyz may need to be rotated with it; "
                'name them in the network\'s input_attributes, such as ("normal", "color")'
            )
        allowed_kinds = get_args(ExtraKind) if has_coordinates else ("neither", None)
        if kind not in allowed_kinds:
            choices = " or ".join(repr(choice) for choice in allowed_kinds if choice)
            raise InputError(
                f"data.augment: the extra {name!r} has shape {values.shape}, so its Source's "
                f"extra_kinds[{name!r}] must be {choices}, got {kind!r}"
            )
        return kind or "neither"

    def _apply_augmentation(
        self, augment: Augmentation | Corruption, drawn: Drawn, rng: np.random.Generator
    ) -> Drawn:
        """Augment the scan and the target, and transform each extra according to its kind."""
        extras = drawn.extras if augment.changes_frame else {}
        kinds = {name: self._get_extra_kind(name, values) for name, values in extras.items()}
        points = {name: extras[name] for name in extras if kinds[name] == "points"}
        directions = {name: extras[name] for name in extras if kinds[name] == "directions"}
        scan, complete, *transformed = augment.apply(
            drawn.scan, drawn.complete, *points.values(), rng=rng, directions=[*directions.values()]
        )
        transformed_extras = dict(zip(points | directions, transformed, strict=True))
        return Drawn(scan, complete, drawn.extras | transformed_extras)
