"""The retrieval baseline of SFA's appendix, which returns the nearest training shape."""

import random
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import torch
from torch import Tensor
from tqdm import tqdm

from pointmend.errors import InputError, check_integer
from pointmend.geometry.retrieval import ChamferIndex
from pointmend.networks.base import Completion, CompletionNetwork
from pointmend.networks.registry import register_network


@register_network("retrieval")
class Retrieval(CompletionNetwork):
    """A baseline without weights, which returns the stored shape nearest to the input by CD-L1.

    Args:
        input_points: N, the number of points that inputs are resampled to.
        shapes: The maximum number of shapes to store. None means all. An evaluation stores a
            seeded sample of the training split.
    """

    fixed_frame = True

    def __init__(self, input_points: int = 2048, shapes: int | None = None) -> None:
        super().__init__()
        check_integer("input_points", input_points)
        if shapes is not None:
            check_integer("shapes", shapes)
        self.input_points = input_points
        self.shapes = shapes
        self.index: ChamferIndex | None = None

    def remember(self, clouds: Iterable[Tensor]) -> "Retrieval":
        """Store the shapes to retrieve from, in place of any earlier ones.

        Args:
            clouds: Complete clouds, each ``(M, 3)``. Only the first ``shapes`` are read.

        Returns:
            This network.
        """
        self.index = ChamferIndex(islice(clouds, self.shapes))
        return self

    def use_references(self, shapes: Callable[[], Sequence[Tensor]]) -> None:
        """Store a seeded sample of the training shapes, unless shapes are stored already.

        Args:
            shapes: Returns the complete clouds of the training split, each ``(M, 3)``.
        """
        if self.index is not None:
            return
        clouds = shapes()
        sample_count = min(self.shapes or len(clouds), len(clouds))
        indices = sorted(random.Random(0).sample(range(len(clouds)), sample_count))
        progress = tqdm(indices, "Reading shapes", leave=False, disable=None)
        self.remember(clouds[index] for index in progress)

    def forward(self, partial: Tensor) -> Completion:
        """Retrieve the nearest stored shape for each cloud.

        Args:
            partial: ``(B, N, 3)``.

        Returns:
            The retrieved clouds, ``(B, M, 3)``.
        """
        if self.index is None:
            raise InputError("the retrieval network has no stored shapes; call remember() first")
        retrieved = [self.index[shape_index] for shape_index, _ in self.index.nearest(partial)]
        return Completion(torch.stack(retrieved).to(partial))
