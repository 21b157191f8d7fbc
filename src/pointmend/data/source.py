"""The interface of one dataset split, and a view that selects shapes from another split."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Literal, NamedTuple

import numpy as np

from pointmend.data.cache import AppendArrays, CachedArrays
from pointmend.errors import InputError
from pointmend.geometry.edges import EdgeLabeller
from pointmend.geometry.resampling import resample_points
from pointmend.structures.box import Box

EMPTY_CLOUD = np.empty((0, 3), np.float32)
ExtraKind = Literal["points", "directions", "neither"]


class Shape(NamedTuple):
    """The identity of one shape of a split.

    Attributes:
        category: Category name, such as ``"chair"``.
        id: Identifier, unique within the category.
        views: Number of partial scans of the shape.
    """

    category: str
    id: str
    views: int = 1


class Drawn(NamedTuple):
    """One training sample before augmentation, as ``Source.draw`` returns it.

    Attributes:
        scan: Partial cloud, ``(L, 3)``.
        complete: Target cloud, ``(M, 3)``.
        extras: Additional arrays by name, each of a fixed shape. An input of the network may
            instead have a row for each point of the scan, ``(L, C)``.
    """

    scan: np.ndarray
    complete: np.ndarray
    extras: dict[str, np.ndarray]


class InScene(NamedTuple):
    """A scan with its scene context, in the coordinates of the dataset's files, with z up.

    Attributes:
        box: Bounding box of the object.
        scan: Points of the object, ``(L, 3)``.
        surroundings: Scene points around the object, ``(K, 3)``.
    """

    box: Box
    scan: np.ndarray
    surroundings: np.ndarray


class Source(ABC):
    """One split of a dataset. Worker processes get a forked or pickled copy.

    Subclasses set ``shapes`` and implement ``fingerprint``, ``scan`` and ``complete``. Clouds are
    float32 arrays in the canonical frame.

    Attributes:
        shapes: The shapes of the split, in a fixed order.
        expected: Number of shapes in the benchmark's full split, or None if unknown.
        has_targets: Whether complete clouds exist. If not, ``complete`` returns ``(0, 3)``.
        varies: Whether ``draw`` modifies the shapes, so that their labels cannot be cached.
        extra_kinds: How augmentation treats each extra of shape ``(..., 3)`` that ``draw`` returns.
            ``"points"`` are mirrored, rotated and scaled, ``"directions"`` keep their length, and
            ``"neither"``, as for colors, is left unchanged.
        extra_shapes: The shape of each extra that some samples may lack. Batches with static shapes
            always have these, if they are requested.
        difficulties: The difficulty of each of ``shapes``, if the benchmark reports separate means
            for several. Otherwise empty.
    """

    shapes: Sequence[Shape]
    expected: int | None = None
    has_targets = True
    varies = False
    extra_kinds: Mapping[str, ExtraKind] = MappingProxyType({})
    extra_shapes: Mapping[str, tuple[int, ...]] = MappingProxyType({})
    difficulties: Sequence[str] = ()

    @abstractmethod
    def fingerprint(self) -> object:
        """Return the cache key of this split.

        Returns:
            A value whose ``repr`` changes whenever the clouds do.
        """

    def contents(self) -> object:
        """Identify the data itself. A run resumes only if this value is unchanged.

        Returns:
            Like ``fingerprint``, but unaffected by moving or touching the files, if the source
            can detect that.
        """
        return self.fingerprint()

    def get_seed_name(self, number: int) -> str:
        """Return the text that seeds the random draws of a shape.

        Args:
            number: Index into ``shapes``.

        Returns:
            By default ``category/id``.
        """
        shape = self.shapes[number]
        return f"{shape.category}/{shape.id}"

    @abstractmethod
    def scan(self, number: int, view: int, rng: np.random.Generator) -> np.ndarray:
        """Return one partial view of a shape.

        Args:
            number: Index into ``shapes``.
            view: Index of the view, below ``shapes[number].views``.
            rng: Random generator, seeded differently in each epoch.

        Returns:
            The partial cloud, ``(L, 3)``.
        """

    @abstractmethod
    def complete(self, number: int) -> np.ndarray:
        """Return the complete cloud of a shape.

        Args:
            number: Index into ``shapes``.

        Returns:
            The complete cloud, ``(M, 3)``.
        """

    def sample(self, number: int, count: int, rng: np.random.Generator) -> np.ndarray:
        """Sample points of a complete shape without replacement.

        Args:
            number: Index into ``shapes``.
            count: Maximum number of points.
            rng: Random generator.

        Returns:
            The sampled points, ``(min(count, M), 3)``.
        """
        cloud = self.complete(number)
        return resample_points(cloud, min(count, len(cloud)), rng)

    def draw(
        self,
        number: int,
        view: int,
        rng: np.random.Generator,
        count: int | None,
        wanted: Collection[str],
    ) -> Drawn:
        """Draw one training sample.

        Args:
            number: Index into ``shapes``.
            view: Index of the view.
            rng: Random generator, seeded differently in each epoch.
            count: Maximum number of target points. None keeps all.
            wanted: Names of the extras that the network can use. A source returns those it has.

        Returns:
            The scan, ``(L, 3)``, the target, ``(M, 3)``, and the extras.
        """
        scan = self.scan(number, view, rng)
        target = self.sample(number, count, rng) if count else self.complete(number)
        return Drawn(scan, target, {})

    def draw_for_evaluation(
        self, index: int, view: int, rng: np.random.Generator, names: Collection[str]
    ) -> Drawn:
        """Draw one validation or test sample.

        Override it if ``draw`` changes the clouds in a way that only training should see.

        Args:
            index: Index into ``shapes``.
            view: Index of the view.
            rng: Random generator, seeded by the shape.
            names: The extras that the network needs as inputs.

        Returns:
            The results of ``scan`` and ``complete``, or that of ``draw`` if there are ``names``.
        """
        if names:
            return self.draw(index, view, rng, None, names)
        return Drawn(self.scan(index, view, rng), self.complete(index), {})

    def count_target_points(self, max_count: int | None) -> np.ndarray:
        """Return the size of each target that ``draw`` returns.

        By default, every complete cloud is read once, and the sizes are cached.

        Args:
            max_count: The ``count`` of ``draw``.

        Returns:
            A size for each of ``shapes``, ``(S,)``.
        """

        def build_cache(append: AppendArrays) -> None:
            sizes = [len(self.complete(index)) for index in range(len(self.shapes))]
            append("sizes", np.array(sizes))

        key = (self.fingerprint(), len(self.shapes))
        return CachedArrays("target-sizes", key, build_cache).read("sizes", 0).clip(0, max_count)

    def occludable(self, number: int) -> np.ndarray:
        """Return the cloud from which an ``Occlusion`` removes points.

        Args:
            number: Index into ``shapes``.

        Returns:
            A complete cloud, ``(M, 3)``; by default the target.
        """
        return self.complete(number)

    def stored_edges(self, number: int, labeller: EdgeLabeller) -> np.ndarray | None:
        """Return the edge points that the dataset's files provide.

        Args:
            number: Index into ``shapes``.
            labeller: The detector settings that the stored points must match.

        Returns:
            The edge points, ``(E, 3)``, or None if none are stored for these settings.
        """
        return None

    def restore(self, number: int, points: np.ndarray) -> np.ndarray:
        """Transform a completion back to the coordinates of the dataset's files.

        Args:
            number: Index into ``shapes``.
            points: Points in the canonical frame, ``(M, 3)``.

        Returns:
            The transformed points, ``(M, 3)``.
        """
        return points

    def in_scene(self, number: int) -> InScene | None:
        """Return the scene context of a scan, for drawing it in its original position.

        Args:
            number: Index into ``shapes``.

        Returns:
            The context, or None if the scan was not cropped from a scene.
        """
        return None


def merge_extra_kinds(sources: Iterable[Source]) -> dict[str, ExtraKind]:
    """Merge the ``extra_kinds`` of sources whose samples appear in the same batches.

    Args:
        sources: The sources to combine.

    Returns:
        The kind of every extra that any of them declares.

    Raises:
        InputError: If two sources declare different kinds for one name.
    """
    merged: dict[str, ExtraKind] = {}
    for source in sources:
        for name, kind in source.extra_kinds.items():
            if merged.setdefault(name, kind) != kind:
                raise InputError(f"extra_kinds[{name!r}] is both {merged[name]!r} and {kind!r}")
    return merged


class SourceView(Source):
    """A subset of the shapes of another source.

    Args:
        parent: The source to select from.
        indices: Indices into ``parent.shapes`` of the shapes to keep.
        expand_views: Make every view a separate shape, for benchmarks that score all views.
    """

    def __init__(self, parent: Source, indices: Sequence[int], expand_views: bool = False) -> None:
        self.parent = parent
        self.has_targets = parent.has_targets
        self.varies = parent.varies
        self.extra_kinds = dict(parent.extra_kinds)
        self.extra_shapes = dict(parent.extra_shapes)
        self.shapes = []
        self._parent_keys = []  # for each shape: its index in the parent, and its first view
        for index in indices:
            shape = parent.shapes[index]
            if expand_views:
                for view in range(shape.views):
                    self.shapes.append(Shape(shape.category, f"{shape.id}_{view}"))
                    self._parent_keys.append((index, view))
            else:
                self.shapes.append(Shape(*shape))
                self._parent_keys.append((index, 0))

    def _get_parent_index(self, index: int) -> int:
        """Map an index into ``shapes`` to an index into ``parent.shapes``."""
        return self._parent_keys[index][0]

    def fingerprint(self) -> object:
        return self.parent.fingerprint(), self._parent_keys

    def contents(self) -> object:
        return self.parent.contents()

    def scan(self, number: int, view: int, rng: np.random.Generator) -> np.ndarray:
        parent_index, first_view = self._parent_keys[number]
        return self.parent.scan(parent_index, first_view + view, rng)

    def complete(self, number: int) -> np.ndarray:
        return self.parent.complete(self._get_parent_index(number))

    def draw(
        self,
        number: int,
        view: int,
        rng: np.random.Generator,
        count: int | None,
        wanted: Collection[str],
    ) -> Drawn:
        parent_index, first_view = self._parent_keys[number]
        return self.parent.draw(parent_index, first_view + view, rng, count, wanted)

    def draw_for_evaluation(
        self, index: int, view: int, rng: np.random.Generator, names: Collection[str]
    ) -> Drawn:
        parent_index, first_view = self._parent_keys[index]
        return self.parent.draw_for_evaluation(parent_index, first_view + view, rng, names)

    def count_target_points(self, max_count: int | None) -> np.ndarray:
        parent_indices = [index for index, _ in self._parent_keys]
        return self.parent.count_target_points(max_count)[parent_indices]

    def occludable(self, number: int) -> np.ndarray:
        return self.parent.occludable(self._get_parent_index(number))

    def stored_edges(self, number: int, labeller: EdgeLabeller) -> np.ndarray | None:
        return self.parent.stored_edges(self._get_parent_index(number), labeller)

    def restore(self, number: int, points: np.ndarray) -> np.ndarray:
        return self.parent.restore(self._get_parent_index(number), points)
