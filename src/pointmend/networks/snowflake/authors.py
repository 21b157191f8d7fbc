"""Conversion of the authors' checkpoints of SnowflakeNet and SeedFormer."""

import re
from typing import Any

from pointmend.networks.authors import (
    SHAPENET55_SCALE,
    RenameRules,
    StateDict,
    get_tensor_size,
    register_checkpoint_filter,
    renamed,
)

_SHAPENET55_FACTORS = [1, 4, 4]
# The weights of transposed convolutions, which are (in, out, children, ...).
_TRANSPOSED_WEIGHT = re.compile(r"\.(ps|uptrans2?\.attn_mlp\.3)\.weight$")
_CHILDREN_DIM = 2

# The names inside set abstraction, MLPs and attention. SymmCompletion's code has the same blocks.
BLOCK_RULES: RenameRules = (
    (r"\.mlp_conv\.\d\.bn\.", None),  # unused
    (r"\.mlp_conv\.0\.conv\.", ".first."),
    (r"\.mlp_conv\.1\.conv\.", ".rest.layers.0."),
    (r"\.mlp_1\.mlp\.", ".embedding.first.mlp."),
    (r"\.mlp_2\.mlp\.", ".embedding.second.mlp."),
    (r"\.mlp\.0\.", ".layers.0."),
    (r"\.mlp\.2\.", ".layers.1."),
    (r"\.(linear|conv)_(start|query|key|value|end)\.", r".\2."),
    (r"\.pos_mlp\.0\.", ".attention.position.layers.0."),
    (r"\.pos_mlp\.1\.", ".attention.position.norms.0."),
    (r"\.pos_mlp\.3\.", ".attention.position.layers.1."),
    (r"\.attn_mlp\.0\.", ".attention.relation.layers.0."),
    (r"\.attn_mlp\.1\.", ".attention.relation.norms.0."),
    (r"\.attn_mlp\.3\.", ".attention.logits."),
)
_RENAME_RULES: RenameRules = (
    # The encoder.
    (r"^feat_extractor\.sa_module_1\.", "encoder.abstractions.0."),
    (r"^feat_extractor\.sa_module_2\.", "encoder.abstractions.1."),
    (r"^feat_extractor\.sa_module_3\.mlp_conv\.(\d)\.conv\.", r"encoder.whole.layers.\1."),
    (r"^feat_extractor\.transformer_1\.", "encoder.transformers.0."),
    (r"^feat_extractor\.transformer_2\.", "encoder.transformers.1."),
    # The seeds.
    (r"^decoder\.decoder_coarse\.ps\.", "seed_split."),
    (r"^(decoder\.decoder_coarse|seed_generator)\.mlp_", "seed_head."),
    (r"^seed_head\.1\.", "seed_head.first."),
    (r"^seed_head\.2\.", "seed_head.second."),
    (r"^seed_head\.3\.", "seed_head.third."),
    (r"^seed_head\.4\.", "seed_head.place.mlp."),
    (r"\.uptrans\.conv_end\.", ".end."),
    (r"\.uptrans\.residual_layer\.", ".residual."),
    (r"\.uptrans\.", ".skip."),
    # The upsampling stages.
    (r"^(decoder\.uppers|up_layers)\.", "stages."),
    (r"\.(skip_transformer|uptrans1)\.conv_end\.", ".transformer.end."),
    (r"\.(skip_transformer|uptrans1)\.", ".transformer.skip."),
    (r"\.(uptrans2\.conv_end|ps)\.", ".offspring.spawn."),
    (r"\.uptrans2\.", ".upsample."),
    (r"\.mlp_v\.", ".merge."),
    (r"\.conv_upfeat\.", ".guide."),
    (r"\.mlp_ps\.", ".narrow."),
    (r"\.mlp_delta_feature\.", ".offspring.features."),
    (r"\.mlp_delta\.", ".offspring.displacement."),
    # The residual MLPs.
    (r"\.conv_1\.", ".main.layers.0."),
    (r"\.conv_2\.", ".main.layers.1."),
    (r"\.conv_shortcut\.", ".shortcut.layers.0."),
    *BLOCK_RULES,
)


def _convert_state_dict(weights: StateDict) -> StateDict:
    """Rename the keys, and convert transposed convolutions to ``PointSplitting`` weights."""
    converted = dict(weights)
    for key, tensor in weights.items():
        # A tensor with fewer dimensions fails the shape check of convert_weights.
        if _TRANSPOSED_WEIGHT.search(key) and tensor.ndim > _CHILDREN_DIM:
            converted[key] = tensor.flatten(2).permute(2, 1, 0).flatten(0, 1)
    return renamed(converted, _RENAME_RULES)


def _infer_factors(weights: StateDict, key_template: str) -> list[int]:
    """Read each stage's factor from ``key_template.format(index)``. Stage 0 must exist."""
    factors: list[int] = []
    while not factors or key_template.format(len(factors)) in weights:
        factors.append(get_tensor_size(weights, key_template.format(len(factors)), _CHILDREN_DIM))
    return factors


@register_checkpoint_filter("snowflakenet", marker="decoder.decoder_coarse.ps.weight")
def _convert_snowflakenet(weights: StateDict) -> tuple[dict[str, Any], StateDict]:
    """Convert a SnowflakeNet checkpoint."""
    seed_count = get_tensor_size(weights, "decoder.decoder_coarse.ps.weight", _CHILDREN_DIM)
    factors = _infer_factors(weights, "decoder.uppers.{}.ps.weight")
    return {"seeds": seed_count, "factors": factors}, _convert_state_dict(weights)


@register_checkpoint_filter("seedformer", marker="seed_generator.uptrans.conv_key.weight")
def _convert_seedformer(weights: StateDict) -> tuple[dict[str, Any], StateDict]:
    """Convert a SeedFormer checkpoint for PCN or ShapeNet-55."""
    seed_key = "seed_generator.uptrans.attn_mlp.3.weight"
    seed_factor = get_tensor_size(weights, seed_key, _CHILDREN_DIM)
    factors = _infer_factors(weights, "up_layers.{}.uptrans2.attn_mlp.3.weight")
    scale = SHAPENET55_SCALE if factors == _SHAPENET55_FACTORS else 1.0
    arguments = {"seed_factor": seed_factor, "factors": factors, "scale": scale}
    return arguments, _convert_state_dict(weights)
