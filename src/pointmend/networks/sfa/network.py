"""The overall architecture of SFA (Section 3, Figure 2)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pointmend.errors import InputError, check_choice, check_integer
from pointmend.networks.base import Completion, CompletionNetwork
from pointmend.networks.blocks import Folding, PointMLP, TNet
from pointmend.networks.registry import register_network
from pointmend.networks.sfa.expansion import Expansion
from pointmend.networks.sfa.feature_extraction import MultiLevelFeatureExtractor
from pointmend.networks.sfa.selection import Selection
from pointmend.ops.batches import check_cloud

# Table 1 of the appendix. The published network uses the first five levels.
_LEVEL_WIDTHS = (
    (32, 32, 64),
    (64, 64, 128),
    (128, 128, 256),
    (256, 256, 512),
    (512, 512, 1024),
    (512, 512, 1024),
)


def _assign_levels(
    aggregation: str, level_count: int, glfa_levels: int | None
) -> dict[str, list[int]]:
    """Return the levels that the known and the missing part aggregate, highest first."""
    all_levels = list(range(level_count, 0, -1))
    if aggregation != "glfa":
        return {"known": all_levels, "missing": all_levels}  # Equation 2
    levels_per_part = level_count // 2 + 1 if glfa_levels is None else glfa_levels  # Equation 1
    check_integer("glfa_levels", levels_per_part, 1, level_count)
    return {"known": all_levels[-levels_per_part:], "missing": all_levels[:levels_per_part]}


@register_network("sfa_plain", aggregation="none")
@register_network("sfa_glfa", aggregation="glfa")
@register_network("sfa_rfa", aggregation="rfa")
class SFA(CompletionNetwork):
    """Separated feature aggregation (Zhang, Yan and Xiao, ECCV 2020).

    The network reconstructs the known and the missing part of a shape from separate features,
    and then refines their union. N input points give rN output points, where the expansion factor
    r is ``known_branches + missing_branches``. The defaults follow the released code.

    Args:
        aggregation: ``"rfa"``, residual feature aggregation (Equation 2), gives the missing part
            the difference between the global feature and each level. ``"glfa"``, global and local
            feature aggregation (Equation 1), gives the known part the lowest levels and the
            missing part the highest. ``"none"``, the paper's NWoSFA, gives both the same features.
        input_points: N, the number of points that inputs are resampled to.
        levels: n, the number of entries of ``level_widths``, ``radii`` and ``strides`` to use.
        level_widths: For each level, the output channels of each layer of its MLP.
        radii: For each level, the radius of its ball query.
        strides: For each level, N divided by its number of centers. The first must be 1.
        neighbours: The number of points in each ball.
        global_widths: Output channels of each layer of the global feature's MLP.
        glfa_levels: m, the number of levels of each part in GLFA. None means ``levels // 2 + 1``.
        glfa_side_level: As in the released code, GLFA's last level keeps the centers of the
            previous level, and the global feature pools that previous level.
        known_branches: j, the number of separated MLPs for the known part (Section 3.3).
        missing_branches: k, the number of separated MLPs for the missing part.
        missing_coordinates: C_missing: the input transformed by a ``"tnet"``, or the
            ``"original"`` input.
        tnet_point_widths: Output channels of each layer of the T-Net before its pooling.
        tnet_pooled_widths: Output channels of each layer of the T-Net after its pooling.
        tnet_offset: Whether the T-Net also predicts a translation.
        expansion_widths: The hidden and the output channels of each separated MLP.
        point_width: Channels of the feature from which a point's coordinates are reconstructed.
        refine: Whether to apply the refinement component (Section 3.4). Without it, the output
            is the coarse cloud.
        score: ``"frozen"`` uses only the ranking of the attention scores, as the released code
            does, so the attention module does not train. ``"learned"`` also multiplies each
            selected feature by its score.
        score_widths: Hidden channels of the attention module.
        score_relu: Whether a ReLU precedes the softplus of a frozen score.
        fold_side: u. The local folding unit turns each selected point into u² points.
        fold_widths: Hidden channels of the local folding unit.
        fold_global: Whether the local folding unit also reads the pooled global feature.
    """

    fixed_frame = True

    def __init__(
        self,
        aggregation: str = "rfa",
        input_points: int = 2048,
        levels: int = 5,
        level_widths: Sequence[Sequence[int]] = _LEVEL_WIDTHS,
        radii: Sequence[float] = (0.05, 0.1, 0.2, 0.3, 0.4, 0.6),
        strides: Sequence[int] = (1, 2, 4, 8, 16, 32),
        neighbours: int = 32,
        global_widths: Sequence[int] = (512, 512, 1024),
        glfa_levels: int | None = None,
        glfa_side_level: bool = True,
        known_branches: int = 4,
        missing_branches: int = 4,
        missing_coordinates: str = "tnet",
        tnet_point_widths: Sequence[int] = (64, 128, 1024),
        tnet_pooled_widths: Sequence[int] = (512, 256),
        tnet_offset: bool = False,
        expansion_widths: Sequence[int] = (256, 128),
        point_width: int = 64,
        refine: bool = True,
        score: str = "frozen",
        score_widths: Sequence[int] = (16, 8),
        score_relu: bool = True,
        fold_side: int = 2,
        fold_widths: Sequence[int] = (512, 512),
        fold_global: bool = True,
    ) -> None:
        super().__init__()
        check_choice("aggregation", aggregation, ("rfa", "glfa", "none"))
        check_choice("missing_coordinates", missing_coordinates, ("tnet", "original"))
        check_choice("score", score, ("frozen", "learned"))
        check_integer("input_points", input_points)
        check_integer("neighbours", neighbours)
        check_integer("fold_side", fold_side)
        check_integer("levels", levels, 1, min(len(level_widths), len(radii), len(strides)))
        check_integer("missing_branches", missing_branches, 0)
        check_integer("known_branches", known_branches, 0 if missing_branches else 1)
        if strides[0] != 1:
            raise InputError(f"strides must start with 1, got {list(strides)}")
        self.input_points = input_points
        self.fold_global = fold_global

        part_levels = _assign_levels(aggregation, levels, glfa_levels)
        branch_counts = {"known": known_branches, "missing": missing_branches}
        parts = [part for part, branch_count in branch_counts.items() if branch_count > 0]

        # Multi-level feature extraction (Section 3.1).
        strides = list(strides)
        global_level = levels
        if aggregation == "glfa" and glfa_side_level and levels > 1:
            strides[levels - 1] = strides[levels - 2]
            global_level = levels - 1
        output_levels = {level for part in parts for level in part_levels[part]}
        self.features = MultiLevelFeatureExtractor(
            level_widths, radii, strides, neighbours, output_levels, global_level, global_widths
        )

        # Separated feature aggregation and expansion (Sections 3.2 and 3.3).
        self.tnet: nn.Module = nn.Identity()
        if aggregation != "none" and missing_coordinates == "tnet" and "missing" in parts:
            self.tnet = TNet(tnet_point_widths, tnet_pooled_widths, tnet_offset)
        self.expansions = nn.ModuleDict()
        for part in parts:
            self.expansions[part] = Expansion(
                branch_counts[part],
                part_levels[part],
                residual=aggregation == "rfa" and part == "missing",
                feature_width=level_widths[0][-1],
                widths=expansion_widths,
            )

        # The two layers of the shared MLP for coordinates reconstruction (Section 3.3).
        self.point_features = PointMLP([expansion_widths[-1], point_width])
        self.coordinates = PointMLP([point_width, 3], output="precise")

        # The refinement component (Section 3.4).
        self.selection: Selection | None = None
        self.folding: Folding | None = None
        if refine:
            self.selection = Selection(point_width, score_widths, score, score_relu)
            folding_input_width = point_width + (global_widths[-1] if fold_global else 0)
            self.folding = Folding(folding_input_width, fold_widths, fold_side)

    def forward(self, partial: Tensor) -> Completion:
        """Complete a batch of partial clouds.

        Args:
            partial: X, ``(B, N, 3)``.

        Returns:
            Y_final, ``(B, rN, 3)``, with the stages ``known`` (Y_known, jN points), ``missing``
            (Y_missing, kN), ``coarse`` (their union Y_rec, rN), ``sampled`` (after farthest point
            sampling, 2rN / u²) and ``selected`` (Y_att, rN / u²).
        """
        check_cloud("partial", partial)
        features = self.features(partial)  # f_i: (B, N, C_m); f_global: (B, C_m)
        part_coordinates = {"known": partial, "missing": self.tnet(partial)}  # C_origin, C_missing

        stages = {}
        part_features = []
        for part, expansion in self.expansions.items():
            expanded = expansion(features, part_coordinates[part], self.point_features)
            expanded = expanded.flatten(1, 2)  # (B, jN or kN, point_width)
            part_features.append(expanded)
            stages[part] = self.coordinates(expanded)  # Y_known or Y_missing
        coarse = torch.cat(list(stages.values()), dim=1)  # Y_rec: (B, rN, 3)
        stages["coarse"] = coarse
        if self.selection is None or self.folding is None:
            empty = coarse[:, :0]
            return Completion(coarse, stages | {"sampled": empty, "selected": empty})

        coarse_features = torch.cat(part_features, dim=1)  # (B, rN, point_width)
        selected_count = max(1, coarse.shape[1] // len(self.folding.grid))  # tN = rN / u²
        sampled, selected, selected_features = self.selection(
            coarse, coarse_features, selected_count
        )
        folding_features = [selected_features]  # (B, tN, point_width)
        if self.fold_global:
            folding_features.append(features.global_code[:, None])
        final = self.folding(selected, *folding_features)  # Y_final: (B, rN, 3)
        return Completion(final, stages | {"sampled": sampled, "selected": selected})
