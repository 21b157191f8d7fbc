"""Self-attention over points with a bias toward nearby points."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from pointmend.networks.blocks.linear import Linear
from pointmend.networks.blocks.mlp import PointMLP
from pointmend.ops.device_paths import uses_cpu_paths
from pointmend.utils.precision import disable_autocast

HEAD_WIDTH = 32
# Four channels of each head hold a position and its squared norm. The rest are learned.
_LEARNED_HEAD_WIDTH = HEAD_WIDTH - 4
# The initial standard deviation of the Gaussian distance bias, in the first and the last head.
_MAX_RADIUS = 0.4
_MIN_RADIUS = 0.05
_RESIDUAL_INIT_SCALE = 0.25
_BFLOAT16_HEAD_WIDTH = 48  # 28 + 13 channels, padded to the multiple of 8 that FlashAttention needs
_BFLOAT16_MASK = ~0xFFFF  # the bits of a float32 that bfloat16 keeps


def _attend(projected: Tensor, positions: Sequence[Tensor]) -> Tensor:
    """Attend with three ``(B, N, H, P)`` appended to ``(B, N, 3, H, C)``: ``(B, N, H, C + P)``."""
    query, key, value = (
        torch.cat(parts, dim=-1).transpose(1, 2)
        for parts in zip(projected.unbind(2), positions, strict=True)
    )
    scale = _LEARNED_HEAD_WIDTH**-0.5
    return functional.scaled_dot_product_attention(query, key, value, scale=scale).transpose(1, 2)


def _split_high_low(values: Tensor) -> tuple[Tensor, Tensor]:
    """Split float32 ``values`` into a part that is exact in bfloat16, and the remainder."""
    # Inductor would remove a conversion to bfloat16 and back.
    high = (values.detach().view(torch.int32) & _BFLOAT16_MASK).view(torch.float32)
    return high, values - high


def _encode_in_bfloat16(query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
    """Convert float32 position channels, ``(B, N, H, 4)``, to bfloat16, ``(B, N, H, 20)``.

    The dot product of a query and a key keeps 16 significant bits, as the sum of three products of
    their high and low parts.
    """
    query_high, query_low = _split_high_low(query)
    key_high, key_low = _split_high_low(key)
    # Subtracting each query's largest logit leaves the softmax unchanged. It cancels the rounding
    # error in the sum of the logits' gradients, which would dominate the gradient of the rate.
    offset = -(query * key).sum(-1, keepdim=True)
    query = torch.cat([query_high, query_low, query, offset], dim=-1)
    key = torch.cat([key_high, key_high, key_low, torch.ones_like(offset)], dim=-1)
    width = _BFLOAT16_HEAD_WIDTH - _LEARNED_HEAD_WIDTH
    return [
        functional.pad(channels.bfloat16(), (0, width - channels.shape[-1]))
        for channels in (query, key, value)
    ]


class LocalAttention(nn.Module):
    """A pre-norm transformer layer whose attention logits decrease with the squared distance.

    Each head learns a rate and adds ``-rate |p - q|²`` to the logit of query point p and key
    point q. Up to a constant per query, that equals ``rate (2 p·q - |q|²)``, which fits into four
    channels of the queries and keys. So ``scaled_dot_product_attention`` needs no N x N mask.
    Each head also outputs the offset from the query to the mean position that it attended to.

    Under bfloat16 autocast on an accelerator, the attention runs in bfloat16, which allows
    FlashAttention. Otherwise it runs in the dtype of the points.

    Args:
        width: Input and output channels: a multiple of 32, the width of one head.
        local: If False, the logits have no distance bias.
    """

    def __init__(self, width: int, local: bool = True) -> None:
        super().__init__()
        self.head_count = width // HEAD_WIDTH
        self.local = local
        self.attention_norm = nn.LayerNorm(width)
        self.mlp_norm = nn.LayerNorm(width)
        self.project = Linear(width, 3 * self.head_count * _LEARNED_HEAD_WIDTH)
        self.merge = Linear(width, width)
        self.mlp = PointMLP([width, 2 * width, width], output="linear")
        radii = _MAX_RADIUS * (_MIN_RADIUS / _MAX_RADIUS) ** torch.linspace(0, 1, self.head_count)
        self.log_rate = nn.Parameter((0.5 / radii**2).log()[:, None], requires_grad=local)
        for output_layer in (self.merge, self.mlp.get_layer(-1)):
            output_layer.weight.data *= _RESIDUAL_INIT_SCALE

    def forward(self, features: Tensor, points: Tensor) -> Tensor:
        """Update the features of a batch of clouds.

        Args:
            features: ``(B, N, width)``.
            points: Their positions, ``(B, N, 3)``. They receive no gradient.

        Returns:
            ``(B, N, width)``.
        """
        projected = self.project(self.attention_norm(features))
        projected = projected.unflatten(2, (3, self.head_count, _LEARNED_HEAD_WIDTH))
        with disable_autocast(points.device):  # the two position terms nearly cancel
            attended = self._attend_with_positions(projected, points.detach())
        features = features + self.merge(attended.flatten(2))
        return features + self.mlp(self.mlp_norm(features))

    def _attend_with_positions(self, projected: Tensor, points: Tensor) -> Tensor:
        """Append the position channels to ``(B, N, 3, H, 28)`` and attend: ``(B, N, H, 32)``."""
        points = points[:, :, None].expand(-1, -1, self.head_count, -1)
        key_position = torch.cat([points, points.square().sum(-1, keepdim=True)], dim=-1)
        query_position = functional.pad(2 * points, (0, 1), value=-1.0) * self.log_rate.exp()
        # The square root cancels the scale of the dot product.
        query_position = query_position * (self.local * _LEARNED_HEAD_WIDTH**0.5)
        value_position = key_position * (0.5 / _MIN_RADIUS)  # short offsets get about unit size
        positions = (query_position, key_position, value_position)
        is_mixed_precision = projected.dtype == torch.bfloat16 and points.dtype == torch.float32
        if is_mixed_precision and not uses_cpu_paths(projected):
            attended = _attend(projected, _encode_in_bfloat16(*positions))[..., :HEAD_WIDTH]
        else:
            attended = _attend(projected.to(points.dtype), positions)
        # Make the attended position relative to the query's.
        return attended - functional.pad(value_position, (_LEARNED_HEAD_WIDTH, 0))
