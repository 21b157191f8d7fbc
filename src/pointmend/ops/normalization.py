"""The steps of batch and instance normalization on channels-last rows, without loss of precision.

With the channels last, torch's CPU normalization kernels add the rows sequentially in float32,
which makes the statistics of a sparse volume wrong by up to 1%. ``Tensor.sum`` uses cascade
summation, which stays accurate. These functions reuse their temporaries in place, so they are meant
for the body of an ``autograd.Function``.
"""

import torch
from torch import Tensor


def compute_channel_moments(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Compute the statistics of each channel.

    Args:
        rows: G groups of N feature vectors, ``(G, N, C)``.

    Returns:
        The mean and the biased variance over N, both ``(G, C)``.
    """
    mean = rows.mean(1)
    return mean, (rows - mean[:, None]).square_().mean(1)


def scale_channels(rows: Tensor, gain: Tensor, offset: Tensor, apply_relu: bool) -> Tensor:
    """Compute ``rows * gain + offset``.

    Args:
        rows: ``(G, N, C)``.
        gain: ``(G, C)``.
        offset: ``(G, C)``.
        apply_relu: Whether a ReLU follows.

    Returns:
        ``(G, N, C)``.
    """
    output = torch.addcmul(offset[:, None], rows, gain[:, None])
    return output.relu_() if apply_relu else output


def compute_normalization_gradients(
    grad_output: Tensor,
    rows: Tensor,
    mean: Tensor,
    inverse_std: Tensor,
    gain: Tensor,
    offset: Tensor,
    apply_relu: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """Backpropagate through a normalization layer whose output came from ``scale_channels``.

    Args:
        grad_output: The gradient of the output, ``(G, N, C)``.
        rows: The layer's input, ``(G, N, C)``.
        mean: The mean of ``rows`` over N, ``(G, C)``.
        inverse_std: The reciprocal of its standard deviation, ``(G, C)``.
        gain: ``scale * inverse_std``, ``(G, C)``.
        offset: ``shift - mean * gain``, ``(G, C)``.
        apply_relu: Whether a ReLU followed.

    Returns:
        The gradients of ``rows``, ``(G, N, C)``, and of the layer's scale and shift, ``(G, C)``.
    """
    if apply_relu:
        output = scale_channels(rows, gain, offset, apply_relu=False)
        grad_output = torch.ops.aten.threshold_backward(grad_output, output, 0, grad_input=output)
    buffer = rows - mean[:, None]
    grad_scale = buffer.mul_(grad_output).sum(1) * inverse_std
    grad_shift = grad_output.sum(1)
    # The gradient through the mean and the variance is affine in the rows.
    row_count = rows.shape[1]
    slope = -gain * inverse_std * grad_scale / row_count
    intercept = -gain * grad_shift / row_count - mean * slope
    grad_rows = torch.addcmul(intercept[:, None], rows, slope[:, None], out=buffer)
    return grad_rows.addcmul_(grad_output, gain[:, None]), grad_scale, grad_shift
