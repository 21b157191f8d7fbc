"""Conversion of the authors' SymmCompletion checkpoint, ``ckpt-best.pth``."""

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
from pointmend.networks.snowflake.authors import BLOCK_RULES

_SHAPENET55_FACTORS = [2, 3]

_RENAME_RULES: RenameRules = (
    # The local symmetry transformation.
    *make_mlp_rules(r"^lstnet\.mlp", "symmetry.affine", (0, 2, 4, 6)),
    (r"^lstnet\.sa_module_1\.", "symmetry.abstraction."),
    (r"^lstnet\.transformer_1\.", "symmetry.transformer."),
    (r"^lstnet\.expanding\.", "symmetry.widen."),
    (r"^local_encoder\.", "mirror_encoder."),
    # The symmetry-guidance transformers.
    (r"^sgformer_1\.", "stages.0."),
    (r"^sgformer_2\.", "stages.1."),
    (r"^(stages\.\d)\.(mlp_[12]|transformer)\.", r"\1.local.\2."),
    (r"\.mlp_gf\.", None),  # unused
    (r"\.expand_dim_1\.", ".widen."),
    (r"\.expand_dim_2\.", ".widen_keys."),
    (r"\.expand_dim_3\.", ".widen_mirror."),
    (r"\.fusion_1\.", ".with_keys."),
    (r"\.fusion_2\.", ".with_mirror."),
    (r"\.fusion_3\.", ".with_itself."),
    *make_mlp_rules(r"\.mlp_fusion", ".merge", (0, 2)),
    *make_mlp_rules(r"\.fc", ".offsets", (0, 2, 4)),
    # Their attention blocks. The checkpoint has the spelling "corssformer".
    (r"\.corssformer_1\.", ".across."),
    (r"\.corssformer_2\.", ".within."),
    (r"\.bn1\.", ".query_norm."),
    (r"\.bn2\.", ".source_norm."),
    (r"\.bn3\.", ".mlp_norm."),
    (r"\.attn\.out_proj\.", ".out."),
    *make_mlp_rules(r"\.ffn", ".mlp", (0, 2)),
    *BLOCK_RULES,
)


def _split_attention_projections(weights: StateDict) -> StateDict:
    """Split the ``in_proj`` weight and bias of every ``nn.MultiheadAttention``."""
    result = {}
    for key, tensor in weights.items():
        block_name, separator, parameter_name = key.partition(".attn.in_proj_")
        if not separator:
            result[key] = tensor
            continue
        for projection_name, part in split_qkv(tensor).items():
            result[f"{block_name}.{projection_name}.{parameter_name}"] = part
    return result


@register_checkpoint_filter("symmcompletion", marker="lstnet.mlp.0.weight")
def _convert_symmcompletion(weights: StateDict) -> tuple[dict[str, Any], StateDict]:
    """Convert a checkpoint for PCN or ShapeNet-55."""
    factors = [
        get_tensor_size(weights, f"sgformer_{stage}.fc.4.weight", 0) // 3 for stage in (1, 2)
    ]
    arguments: dict[str, Any] = {"factors": factors}
    # The weights do not show append_input, but only the ShapeNet-55 model has these factors.
    if factors == _SHAPENET55_FACTORS:
        arguments |= {"append_input": True, "scale": SHAPENET55_SCALE}
    return arguments, renamed(_split_attention_projections(weights), _RENAME_RULES)
