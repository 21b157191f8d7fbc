"""The forward pass of a training step, in eager mode or through ``torch.compile``."""

import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from types import FunctionType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from pointmend.data import Batch
from pointmend.losses import Comparison, WeightedLoss
from pointmend.networks.base import CompletionNetwork, as_completion
from pointmend.utils.serialization import is_built_in

# The unweighted terms by name, each (), and the network's default weights for them.
LossTerms = tuple[dict[str, Tensor], Mapping[str, float]]

_copy_indices = itertools.count()


def compute_loss_terms(network: CompletionNetwork, loss: WeightedLoss, batch: Batch) -> LossTerms:
    """Run the network and the loss terms. Nothing here depends on the step, so it compiles once.

    Args:
        network: The network in training.
        loss: Provides the terms.
        batch: Scans, ``(B, N, 3)``, and targets, ``(B, M, 3)``.

    Returns:
        The first two arguments of ``WeightedLoss.weigh``: the unweighted terms, each ``()``, and
        the network's ``Completion.loss_weights``.
    """
    completion = as_completion(network.training_forward(batch))
    comparison = Comparison(completion, batch.complete, batch.target_lengths, batch.extras)
    return loss.measure(comparison), completion.loss_weights


class EagerStep:
    """Runs ``compute_loss_terms`` without compilation."""

    def compute_terms(
        self,
        network: CompletionNetwork,
        loss: WeightedLoss,
        batch: Batch,
        norm_momentum: Tensor | float | None,
        is_last_batch: bool,
    ) -> LossTerms:
        """Compute the loss terms of one training step.

        Args:
            network: The network in training.
            loss: Provides the terms.
            batch: Scans, ``(B, N, 3)``, and targets, ``(B, M, 3)``.
            norm_momentum: Current momentum of the batch norm layers, or None if it is constant.
                The layers already have a float; a tensor, ``()``, replaces it in this step.
            is_last_batch: Whether ``batch`` ends its epoch, and so may be smaller.

        Returns:
            The result of ``compute_loss_terms``.
        """
        tensor_momentum = norm_momentum if isinstance(norm_momentum, Tensor) else None
        with _use_tensor_momentum(network, tensor_momentum):
            return compute_loss_terms(network, loss, batch)


class CompiledStep(EagerStep):
    """Runs ``compute_loss_terms`` through ``torch.compile``, which it calls in the first step.

    A built-in network compiles with ``fullgraph=True``. Any other may have graph breaks.
    """

    def __init__(self) -> None:
        self._function: Callable[..., LossTerms] | None = None
        self._is_fullgraph = False
        self._batch_size: int | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        # A compiled function cannot be pickled, and ddp_spawn pickles the module.
        return type(self), ()

    def compute_terms(
        self,
        network: CompletionNetwork,
        loss: WeightedLoss,
        batch: Batch,
        norm_momentum: Tensor | float | None,
        is_last_batch: bool,
    ) -> LossTerms:
        batch_size = len(batch.partial)
        if is_last_batch and self._batch_size not in (None, batch_size):
            # This size would need a second graph.
            return super().compute_terms(network, loss, batch, norm_momentum, is_last_batch)
        self._batch_size = batch_size
        with _use_tensor_momentum(network, norm_momentum), _cache_autograd_functions():
            return self._run_compiled(network, loss, batch)

    def _compile_function(self, fullgraph: bool) -> Callable[..., LossTerms]:
        """Create the compiled function, and keep it for the following steps."""
        self._is_fullgraph = fullgraph
        self._function = torch.compile(_copy_function(compute_loss_terms), fullgraph=fullgraph)
        return self._function

    def _run_compiled(
        self, network: CompletionNetwork, loss: WeightedLoss, batch: Batch
    ) -> LossTerms:
        """Call the compiled function, and allow graph breaks if a single graph is impossible."""
        function = self._function or self._compile_function(is_built_in(type(network)))
        errors = torch._dynamo.exc
        try:
            return function(network, loss, batch)
        except (errors.TorchDynamoException, errors.FailOnRecompileLimitHit) as error:
            # A failure of Inductor or of the C++ compiler is no graph break, and would recur.
            if not self._is_fullgraph or isinstance(error, errors.BackendCompilerFailed):
                raise
            reason = str(error).partition("\n")[0]
        # A user's hook, layer or loss term may break the graph. The failed trace changed nothing.
        # If the network itself raised, this call raises that error in its original form.
        terms = self._compile_function(fullgraph=False)(network, loss, batch)
        warnings.warn(f"compile=true needs several graphs for this step: {reason}", stacklevel=1)
        return terms


def _cache_autograd_functions() -> AbstractContextManager[object]:
    """Let torch's disk cache store graphs with an ``autograd.Function``, as in the Chamfer loss.

    Otherwise every run traces the backward pass again. The cache key includes the traced code of
    the function's forward and backward passes.
    """
    from torch._functorch import config  # the import is slow, and only compilation needs it

    return config.patch(autograd_cache_allow_custom_autograd_functions=True)


def _copy_function(function: Any) -> Callable[..., Any]:
    """Return a copy of ``function`` that has its own compilation cache.

    torch caches graphs by code object and tracks dynamic shapes by code name. With shared code,
    the graphs of earlier modules would count towards the limit at which it stops compiling.
    """
    code = function.__code__.replace(co_name=f"{function.__name__}_{next(_copy_indices)}")
    return FunctionType(code, function.__globals__)


class MarkParametersUsed(torch.autograd.Function):
    """Makes a loss depend on parameters without giving them a gradient.

    DDP waits for the gradient of every parameter, and a loss or a step may leave some unused.
    """

    @staticmethod
    def forward(ctx: Any, loss: Tensor, *parameters: Tensor) -> Tensor:
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        parameter_count = len(ctx.needs_input_grad) - 1
        return grad_output, *[None] * parameter_count


def set_norm_momentum(network: nn.Module, momentum: float) -> None:
    """Set the momentum of every normalization layer that has running statistics.

    Args:
        network: Contains the layers.
        momentum: Weight of a new batch in the running statistics, from 0 to 1.
    """
    for layer in network.modules():
        if hasattr(layer, "running_mean"):
            vars(layer)["momentum"] = momentum


def has_tensor_momentum(layer: nn.Module) -> bool:
    """Check whether a compiled or captured step gives a layer its scheduled momentum as a tensor.

    Args:
        layer: Any module.

    Returns:
        True for a batch norm with running statistics.
    """
    layer_classes = nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d
    return isinstance(layer, layer_classes) and layer.running_mean is not None


@contextmanager
def _use_tensor_momentum(network: nn.Module, momentum: Tensor | float | None) -> Iterator[None]:
    """Give the batch norm layers of ``network`` their ``momentum`` as a tensor, until exit.

    ``torch.compile`` treats a float as a constant, and would recompile for each value of a
    schedule. A CUDA graph would keep the first value. A tensor is an input of either graph.
    """
    layers = [] if momentum is None else list(filter(has_tensor_momentum, network.modules()))
    if momentum is None or not layers:
        yield
        return
    statistics = layers[0].get_buffer("running_mean")
    if not isinstance(momentum, Tensor):
        momentum = statistics.new_full((), momentum)
    original_values = [layer.momentum for layer in layers]
    momentum = momentum.to(statistics.dtype)
    for layer in layers:
        vars(layer)["momentum"] = momentum
    try:
        with _TensorMomentumMode():
            yield
    finally:
        for layer, value in zip(layers, original_values, strict=True):
            vars(layer)["momentum"] = value


class _TensorMomentumMode(TorchFunctionMode):
    """Replaces ``functional.batch_norm`` with ``_apply_batch_norm``."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is functional.batch_norm:
            return _apply_batch_norm(*args, **(kwargs or {}))
        return func(*args, **(kwargs or {}))


def _apply_batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: Tensor | float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Compute ``functional.batch_norm``, which itself accepts only a float ``momentum``."""
    if not isinstance(momentum, Tensor):
        return functional.batch_norm(
            input, running_mean, running_var, weight, bias, training, momentum, eps
        )
    if not training or running_mean is None or running_var is None:
        return functional.batch_norm(
            input, running_mean, running_var, weight, bias, training, eps=eps
        )
    # With a momentum of 1, these receive the statistics of the batch.
    batch_mean = torch.zeros_like(running_mean)
    batch_variance = torch.zeros_like(running_var)
    output = functional.batch_norm(input, batch_mean, batch_variance, weight, bias, True, 1.0, eps)
    running_mean.lerp_(batch_mean, momentum)
    running_var.lerp_(batch_variance, momentum)
    return output
