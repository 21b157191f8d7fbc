"""Conversion of the authors' VE-PCN checkpoint, ``model_best.pth.tar``."""

from typing import Any

from pointmend.networks.authors import (
    RenameRules,
    StateDict,
    make_mlp_rules,
    register_checkpoint_filter,
    renamed,
)

_RENAME_RULES: RenameRules = (
    # The shape encoder.
    (r"^encoder\.34\.", "encoder.whole."),
    (r"^encoder\.35\.", "encoder.norm."),
    (r"^encoder\.(\d)", r"encoder.layers.\1"),
    # The refinement cells.
    (r"^adaptive\.0\.", "refinement.style."),
    (r"^decoder\.decoder\.(\d)\.[23]\.", r"refinement.before.\1."),
    (r"^decoder\.decoder\.(\d)\.[78]\.", r"refinement.after.\1."),
    # The grid transformation.
    (r"^grid_encoder\.preprocessing\.(\d)\.0\.", r"grid.levels.\1.first."),
    (r"^grid_encoder\.preprocessing\.(\d)\.1\.", r"grid.levels.\1.norm."),
    (r"^grid_encoder\.preprocessing\.(\d)\.3\.", r"grid.levels.\1.second."),
    # The edge generator.
    (r"^edge_generator\.encoder\.0\.", "edges.down.0."),
    (r"^edge_generator\.encoder\.3\.", "edges.down.1."),
    (r"^edge_generator\.middle\.(\d)\.conv_block\.0\.", r"edges.blocks.\1.first."),
    (r"^edge_generator\.middle\.(\d)\.conv_block\.3\.", r"edges.blocks.\1.second."),
    (r"^edge_generator\.decoder11\.0\.", "edges.up.0."),
    (r"^edge_generator\.decoder21\.0\.", "edges.up.1."),
    (r"^edge_generator\.decoder12\.", "edges.heads.0."),
    (r"^edge_generator\.decoder22\.", "edges.heads.1."),
    (r"^decoder_edge\.6\.", "edges.last."),
    (r"^decoder_edge\.", "edges.features."),
    # The two point generators. After the first rule, the rest apply to both.
    (r"^(density_estimator|generator)_edge\.", r"edges.\1."),
    *make_mlp_rules(r"generator\.generator", "generator.folding", layer_indices=range(0, 16, 2)),
    (r"density_estimator\.0\.", "generator.head_first."),
    (r"density_estimator\.1\.", "generator.head_norm."),
    *make_mlp_rules("density_estimator", "generator.head", (3, 6, 9), norm_indices=(4, 7)),
)


@register_checkpoint_filter("vepcn", marker="edge_generator.encoder.0.weight")
def _convert_vepcn(weights: StateDict) -> tuple[dict[str, Any], StateDict]:
    """Rename the keys. The weights do not determine ``output_points``, which keeps its default."""
    return {"sample_input": True}, renamed(weights, _RENAME_RULES)
