"""Edge labels for any dataset: read from its files, or computed on first use and cached."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from pointmend.data.batch import pad_and_stack_clouds
from pointmend.data.cache import AppendArrays, CachedArrays
from pointmend.data.source import Source
from pointmend.geometry.edges import EdgeLabeller, select_masked_points

_LABELING_BATCH_SIZE = 16


@dataclass(frozen=True)
class EdgeLabelProvider:
    """The ``LabelProvider`` of edge points.

    Attributes:
        labeler: The edge detector's settings.
    """

    labeler: EdgeLabeller

    def compute(self, complete: Tensor) -> Tensor:
        return self.labeler.targets(complete)

    def bind(self, source: Source) -> Callable[[int], np.ndarray]:
        return EdgeLabels(source, self.labeler).get_points


class EdgeLabels:
    """The edge points of every shape of a source.

    If the source stores none, a cache holds one bit for each point of each complete cloud.

    Args:
        source: The shapes to label.
        labeler: The edge detector's settings.
    """

    def __init__(self, source: Source, labeler: EdgeLabeller) -> None:
        self.source = source
        self.labeler = labeler
        self._cache = None
        if source.stored_edges(0, labeler) is None:
            self._cache = CachedArrays("edges", (source.fingerprint(), labeler), self._build_cache)

    def _build_cache(self, append: AppendArrays) -> None:
        """Label all shapes in batches, and store the masks as packed bits."""
        shape_count = len(self.source.shapes)
        with tqdm(desc="Labeling edges", total=shape_count, leave=False, disable=None) as progress:
            for start in range(0, shape_count, _LABELING_BATCH_SIZE):
                indices = range(start, min(start + _LABELING_BATCH_SIZE, shape_count))
                # Padding changes no label: repeated points are sampled last, and count once.
                clouds, _ = pad_and_stack_clouds([self.source.complete(i) for i in indices])
                append("labels", *np.packbits(self.labeler.label(clouds).numpy(), axis=1))
                progress.update(len(indices))

    def get_points(self, index: int) -> np.ndarray:
        """Return the edge points of one shape. A shape without edges gives its complete cloud.

        Args:
            index: Index into ``source.shapes``.

        Returns:
            The points, repeated or subsampled to ``(labeler.points, 3)``.
        """
        if self._cache:
            cloud = self.source.complete(index)
            mask = np.unpackbits(self._cache.read("labels", index), count=len(cloud)).view(bool)
        else:
            stored = self.source.stored_edges(index, self.labeler)
            cloud = stored if stored is not None and len(stored) else self.source.complete(index)
            mask = np.ones(len(cloud), bool)
        points = select_masked_points(
            torch.tensor(cloud)[None], torch.tensor(mask)[None], self.labeler.points
        )
        return points[0].numpy()
