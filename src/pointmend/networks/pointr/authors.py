"""Conversion of the checkpoints of the authors' repository, github.com/yuxumin/PoinTr."""

import logging
from functools import cache
from typing import Any

from pointmend.networks.authors import (
    SHAPENET55_SCALE,
    RenameRules,
    StateDict,
    get_tensor_size,
    make_mlp_rules,
    register_checkpoint_filter,
    renamed,
    split_qkv,
)

# Only the output size distinguishes weights for ShapeNet-55 from weights for PCN.
_SHAPENET55_QUERY_COUNT = 96
_SHAPENET55_PATCH_POINTS = 16

_SHARED_RULES: RenameRules = (
    *make_mlp_rules("^increase_dim", "summary", (0, 3), norm_indices=(1,)),
    (r"^base_model\.", ""),  # after the rules above, because it also has an increase_dim
    (r"^reduce_map\.", "reduce.layers.0."),
    (r"^grouper\.input_trans\.", "dgcnn.lift."),
    *((rf"^grouper\.layer{i + 1}\.0\.", f"dgcnn.layers.{i}.layer.") for i in range(4)),
    *((rf"^grouper\.layer{i + 1}\.1\.", f"dgcnn.layers.{i}.norm.") for i in range(4)),
    *make_mlp_rules("^coarse_pred", "predictor", (0, 2)),
    *make_mlp_rules("^mlp_query", "query", (0, 2, 4)),
    (r"\.blocks\.blocks\.", "."),
    (r"\.norm1\.", ".norm."),
    (r"\.norm2\.", ".mlp_norm."),
    (r"\.norm_q\.", ".query_norm."),
    (r"\.norm_v\.", ".memory_norm."),
    (r"\.fc1\.", ".layers.0."),
    (r"\.fc2\.", ".layers.1."),
    (r"\.q_map\.", ".query."),
    (r"\.k_map\.", ".key."),
    (r"\.v_map\.", ".value."),
    (r"\.proj\.", ".out."),
    (r"^(decoder\.\d+)\.(cross_)?attn\.", r"\1.cross."),
    (r"\.(self_)?attn\.", ".attention."),
)
_POINTR_RULES: RenameRules = (
    *_SHARED_RULES,
    (r"coder\.[1-9]\d*\.(knn|merge)_map", None),  # unused, except in the first blocks
    (r"\.knn_map\.0\.", ".attention.graph.layer."),
    (r"\.merge_map\.", ".attention.merge."),
    (r"\.knn_map_cross\.0\.", ".cross.graph.layer."),
    (r"\.merge_map_cross\.", ".cross.merge."),
    *make_mlp_rules("^pos_embed", "position", (0, 3), norm_indices=(1,)),
    *make_mlp_rules("^input_proj", "embedding", (0, 3), norm_indices=(1,)),
    *make_mlp_rules("^increase_dim", "code", (0, 3), norm_indices=(1,)),
    *make_mlp_rules(r"^foldingnet\.folding1", "folds.0", (0, 3, 6), norm_indices=(1, 4)),
    *make_mlp_rules(r"^foldingnet\.folding2", "folds.1", (0, 3, 6), norm_indices=(1, 4)),
)
_ADAPOINTR_RULES: RenameRules = (
    *_SHARED_RULES,
    (r"^encoder\.norm\.", None),  # unused
    (r"\.local_(self_)?attn\.knn_map\.0\.", ".attention.graph.layer."),
    (r"\.(self_attn_)?merge_map\.", ".attention.merge."),
    (r"\.local_cross_attn\.knn_map\.0\.", ".cross.graph.layer."),
    (r"\.cross_attn_merge_map\.", ".cross.merge."),
    *make_mlp_rules("^pos_embed", "position", (0, 2)),
    *make_mlp_rules("^input_proj", "embedding", (0, 2)),
    *make_mlp_rules("^increase_dim", "code", (0, 2)),
    *make_mlp_rules("^query_ranking", "ranking", (0, 2, 4)),
    (r"^decode_head\.layer\.", "head."),
)


def _convert_state_dict(weights: StateDict, rules: RenameRules) -> StateDict:
    """Rename the keys, and split the stacked query, key and value projections."""
    converted = renamed(weights, rules)
    for key in [key for key in converted if ".qkv." in key]:
        for name, tensor in split_qkv(converted.pop(key)).items():
            converted[key.replace("qkv", name)] = tensor
    return converted


def _infer_query_count(weights: StateDict) -> int:
    """Read the number of queries from the layer that predicts their coordinates."""
    return get_tensor_size(weights, "base_model.coarse_pred.2.weight", 0) // 3


@cache  # a command reads its file several times
def _warn_about_projected_shapenet() -> None:
    """Log once that the weights do not determine the sampling sizes and the scale."""
    logging.getLogger(__name__).warning(
        "These AdaPoinTr weights fit both ShapeNet-55 and Projected-ShapeNet. `pointmend evaluate "
        "data=projected_shapenet` reads them as the latter's, and all else as ShapeNet-55's; see "
        "docs/checkpoints.md."
    )


@register_checkpoint_filter("pointr", marker="foldingnet.folding1.0.weight")
def _convert_pointr(weights: StateDict) -> tuple[dict[str, Any], StateDict]:
    """Convert a PoinTr checkpoint for PCN or ShapeNet-55."""
    query_count = _infer_query_count(weights)
    scale = SHAPENET55_SCALE if query_count == _SHAPENET55_QUERY_COUNT else 1.0
    return {"queries": query_count, "scale": scale}, _convert_state_dict(weights, _POINTR_RULES)


@register_checkpoint_filter("adapointr", marker="base_model.query_ranking.0.weight")
def _convert_adapointr(weights: StateDict) -> tuple[dict[str, Any], StateDict]:
    """Convert an AdaPoinTr checkpoint for PCN or ShapeNet-55."""
    query_count = _infer_query_count(weights)
    patch_points = get_tensor_size(weights, "decode_head.layer.fc2.weight", 0) // 3
    scale = 1.0
    if patch_points == _SHAPENET55_PATCH_POINTS:
        scale = SHAPENET55_SCALE
        _warn_about_projected_shapenet()
    arguments = {"queries": query_count, "patch_points": patch_points, "scale": scale}
    return arguments, _convert_state_dict(weights, _ADAPOINTR_RULES)
