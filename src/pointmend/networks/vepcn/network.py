"""The overall architecture of VE-PCN (Section 3.1, Figure 2)."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from pointmend.errors import InputError, check_choice, check_integer
from pointmend.geometry import EdgeLabeller
from pointmend.networks.base import CompletionNetwork
from pointmend.networks.blocks import sample_farthest_points
from pointmend.networks.registry import register_network
from pointmend.networks.vepcn.edge_generator import (
    EdgeGenerator,
    EdgePredictions,
    PartialEdgeDetector,
    PCNEdgeGenerator,
)
from pointmend.networks.vepcn.grid_transform import (
    GridFeatures,
    MultiScaleGridTransform,
    SingleScaleVoxelizer,
)
from pointmend.networks.vepcn.outputs import VoxelCompletion
from pointmend.networks.vepcn.point_generator import PointGenerator
from pointmend.networks.vepcn.shape_completion import Refinement, ShapeEncoder
from pointmend.ops.batches import check_cloud

_GRID_WIDTHS = ((16, 32), (32, 64), (32, 64), (64, 128), (64, 128))
_ENCODER_WIDTHS = ((64, 64, 64), (128, 128), (256, 256), (512, 512), (512,))
_EDGE_MAP_COUNT = 2  # one for each of the two finest levels
_BATCH_NORM_WEIGHT_STD = 0.02


def _check_levels(grid_size: int, level_counts: Sequence[int]) -> None:
    """Check that the three lists of widths agree, and that the grid can be halved that often."""
    level_count = level_counts[0]
    if level_count < 3 or len(set(level_counts)) > 1:
        raise InputError(
            "grid_widths, encoder_widths and refinement_widths must have the same length, "
            f"of at least 3, got lengths {list(level_counts)}"
        )
    check_integer("grid_size", grid_size, 2**level_count)
    divisor = 2 ** (level_count - 1)
    if grid_size % divisor:
        raise InputError(f"grid_size must be a multiple of {divisor}, got {grid_size}")


def _collect_skip_inputs(grids: GridFeatures, edge_maps: Sequence[Tensor]) -> list[list[Tensor]]:
    """Return P_f^i and the edge map of each level, where they exist, coarsest level first."""
    volumes = [grids.finest.to_dense(), *grids.coarser]
    skip_inputs = [[] if volume is None else [volume] for volume in volumes]
    for level, edge_map in enumerate(edge_maps):
        skip_inputs[level].append(edge_map)
    return skip_inputs[::-1]


@register_network("vepcn")
class VEPCN(CompletionNetwork):
    """Voxel-based completion guided by generated edges (Wang, Ang and Lee, ICCV 2021).

    The network transforms the input into grid features, generates the edges of the complete
    shape, and completes the shape from both. The grid covers -0.5 to 0.5, and input points are
    clamped to it. The defaults follow the released code.

    ``grid_widths``, ``encoder_widths`` and ``refinement_widths`` have one entry per level, and
    each level halves the grid size.

    Args:
        input_points: N, the number of points that inputs are resampled to.
        output_points: The default output size. ``forward`` and ``predict`` accept any other.
        grid_size: G, the number of cells on each axis of the finest grid.
        grid: The ``"multiscale"`` grid transformation (Section 3.2), GRNet's ``"gridding"``, or
            ``"binary"`` voxels (Section 4.7).
        grid_widths: The hidden and the output channels of each level's transformation, finest
            first.
        grid_reach: A cell averages only the points within this distance of its center, in cells.
            None averages all points that are paired with it.
        edges: The source of the edge maps: ``"generated"`` (Section 3.3), ``"detected"`` on the
            input (Section 4.7), predicted by a ``"pcn"``, or ``"none"``.
        edge_widths: Channels of the edge generator at the grid sizes G, G / 2 and G / 4.
        edge_blocks: The number of residual blocks in the edge encoder.
        edge_dilation: The dilation of the first convolution in each residual block.
        binary_edges: Round the edge maps to 0 or 1, with a straight-through gradient.
        edge_feature_widths: Output channels of each convolution between the finer edge map and
            its point generator.
        detector_k: ``k`` of ``geometry.detect_edges``, for ``edges="detected"``.
        detector_ratio: ``ratio`` of ``geometry.detect_edges``, for ``edges="detected"``.
        edge_pcn: Constructor arguments of the ``PCN``, for ``edges="pcn"``.
        encoder_widths: For each block of the shape encoder, finest first, the output channels of
            its convolutions.
        paper_encoder: Give each block two convolutions and one batch norm, as Section 3.4.1 does.
        code_width: Channels of the global embedding z.
        refinement_widths: Output channels of each refinement cell, coarsest first.
        head_widths: Hidden channels of the head that predicts a cell's density and occupancy.
        fold_widths: Hidden channels of the point generator's folding MLP.
        sampling: The cell sampling in evaluation mode. ``"seeded"`` uses fixed random numbers,
            and ``"largest_remainder"`` rounds the expected count of each cell.
        sample_input: Preprocess the input as the authors' code does, which their weights expect:
            duplicate points, and points within 0.0316 of the origin, become the first point.
    """

    fixed_frame = True
    any_output_count = True

    def __init__(
        self,
        input_points: int = 2048,
        output_points: int = 2048,
        grid_size: int = 32,
        grid: str = "multiscale",
        grid_widths: Sequence[Sequence[int]] = _GRID_WIDTHS,
        grid_reach: float | None = 0.87,
        edges: str = "generated",
        edge_widths: Sequence[int] = (32, 64, 128),
        edge_blocks: int = 3,
        edge_dilation: int = 2,
        binary_edges: bool = False,
        edge_feature_widths: Sequence[int] = (32, 62, 62),
        detector_k: int = 100,
        detector_ratio: float = 5.0,
        edge_pcn: Mapping[str, Any] | None = None,
        encoder_widths: Sequence[Sequence[int]] = _ENCODER_WIDTHS,
        paper_encoder: bool = False,
        code_width: int = 1024,
        refinement_widths: Sequence[int] = (128, 128, 64, 32, 62),
        head_widths: Sequence[int] = (16, 8, 4),
        fold_widths: Sequence[int] = (64, 64, 32, 32, 16, 16, 8),
        sampling: str = "seeded",
        sample_input: bool = False,
    ) -> None:
        super().__init__()
        check_choice("grid", grid, ("multiscale", "gridding", "binary"))
        check_choice("edges", edges, ("generated", "detected", "pcn", "none"))
        check_choice("sampling", sampling, ("seeded", "largest_remainder"))
        check_integer("input_points", input_points)
        check_integer("output_points", output_points)
        _check_levels(grid_size, [len(grid_widths), len(encoder_widths), len(refinement_widths)])
        self.input_points = input_points
        self.output_points = output_points
        self.sample_input = sample_input

        def build_point_generator(in_width: int) -> PointGenerator:
            return PointGenerator(in_width, head_widths, fold_widths, output_points, sampling)

        # The grid transformation (Section 3.2).
        self.grid: MultiScaleGridTransform | SingleScaleVoxelizer
        if grid == "multiscale":
            self.grid = MultiScaleGridTransform(grid_size, grid_widths, grid_reach)
        else:
            self.grid = SingleScaleVoxelizer(grid_size, grid_widths, binary=grid == "binary")
        finest_width = self.grid.out_widths[0]

        # The edge generator (Section 3.3).
        self.edges: nn.Module | None = None
        if edges == "generated":
            self.edges = EdgeGenerator(
                finest_width,
                edge_widths,
                edge_blocks,
                edge_dilation,
                binary_edges,
                edge_feature_widths,
                build_point_generator(edge_feature_widths[-1]),
            )
        elif edges == "detected":
            self.edges = PartialEdgeDetector(detector_k, detector_ratio)
        elif edges == "pcn":
            self.edges = PCNEdgeGenerator(edge_pcn or {})
        edges_are_supervised = edges in ("generated", "pcn")
        self.labellers = {"edges": EdgeLabeller().targets} if edges_are_supervised else {}

        # Shape completion (Section 3.4).
        self.encoder = ShapeEncoder(
            finest_width, grid_size, encoder_widths, code_width, paper_encoder
        )
        skip_widths = list(self.grid.out_widths)
        if self.edges is not None:
            for level in range(_EDGE_MAP_COUNT):
                skip_widths[level] += 1
        self.refinement = Refinement(code_width, skip_widths[::-1], refinement_widths)
        self.generator = build_point_generator(refinement_widths[-1])

        for module in self.modules():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm3d):
                nn.init.normal_(module.weight, mean=1, std=_BATCH_NORM_WEIGHT_STD)

    def forward(self, partial: Tensor, n_points: int | None = None) -> VoxelCompletion:
        """Complete a batch of partial clouds, and generate their edge points.

        Args:
            partial: P, ``(B, N, 3)``.
            n_points: M, the number of output points and of generated edge points. None means
                ``output_points``.

        Returns:
            P', ``(B, M, 3)``, with its per-cell predictions. The stage ``edges`` is compared with
            the target's edge points. With ``edges="detected"`` it is empty, and the input's edges
            are the stage ``detected edges``.
        """
        return self._complete_shapes(partial, n_points, with_edge_points=True)

    def predict(self, partial: Tensor, n_points: int | None = None) -> Tensor:  # type: ignore[override]
        """Complete a batch of partial clouds without generating edge points.

        Args:
            partial: P, ``(B, N, 3)``.
            n_points: M, the number of output points. None means ``output_points``.

        Returns:
            P', ``(B, M, 3)``.
        """
        return self._complete_shapes(partial, n_points, with_edge_points=False).points

    def _complete_shapes(
        self, partial: Tensor, n_points: int | None, with_edge_points: bool
    ) -> VoxelCompletion:
        """Run the three stages of Section 3.1. The comments give the published network's shapes."""
        check_cloud("partial", partial)
        point_count = self.output_points if n_points is None else n_points
        check_integer("n_points", point_count)
        if self.sample_input:
            partial = sample_farthest_points(partial, partial.shape[1])
        partial = partial.clamp(-0.5, 0.5)

        # 1. Grid transformation: P_f^0, (B, 32, 32, 32, 32), to P_f^4, (B, 128, 2, 2, 2).
        grids = self.grid(partial)

        # 2. Edge generation: P_e^32, (B, 1, 32, 32, 32), and P_e^16, (B, 1, 16, 16, 16).
        edges = EdgePredictions(maps=[])
        if self.edges is not None:
            edges = self.edges(partial, grids.finest, point_count if with_edge_points else None)

        # 3. Shape completion.
        skip_inputs = _collect_skip_inputs(grids, edges.maps)
        code = self.encoder(grids.finest)  # z: (B, 1024)
        volume = self.refinement(code, skip_inputs)  # (B, 62, 32, 32, 32)
        points, cells = self.generator(volume, point_count)  # P': (B, M, 3)

        completion = VoxelCompletion(
            points, {"edges": points[:, :0]}, labellers=self.labellers, cells={"final": cells}
        )
        if edges.points is not None:
            completion.stages["edges" if self.labellers else "detected edges"] = edges.points
        if edges.cells is not None:
            completion.cells["edges"] = edges.cells
        return completion
