"""Optimizers that torch lacks, and the construction of an optimizer from a factory."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim import Optimizer
from torch.optim.adamw import adamw

from pointmend.training.matrix_packing import MatrixPacking
from pointmend.utils.precision import supports_bfloat16

OptimizerFactory = Callable[..., Optimizer]  # takes the parameters

# Narrower matrices read or write coordinates, whose scales orthogonalization would destroy.
_MIN_MUON_WIDTH = 24
# Each batch takes 18 kernel launches. Fewer batches need more padding.
_MAX_MUON_BATCH_COUNT = 7
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_NEWTON_SCHULZ_ITERATIONS = 5
# Smaller entries of a matrix with unit norm are zeroed. The momentum of a dead unit decays without
# limit, and a CPU multiplies subnormal numbers many times slower. The fourth power is still normal.
_MIN_NEWTON_SCHULZ_ENTRY = 1e-9
_ADAM_UPDATE_RMS = 0.2  # of a typical Adam step, which Muon's updates are scaled to match
_MUON_ADAMW_BETAS = (0.9, 0.99)


def unpack_factory[Result](
    factory: Callable[..., Result],
) -> tuple[Callable[..., Result], dict[str, Any]]:
    """Split a ``functools.partial`` into its function and its keyword arguments.

    Args:
        factory: Builds an optimizer or a scheduler.

    Returns:
        The wrapped class or function and its keyword arguments. Any other factory, including a
        partial with positional arguments, is returned as it is, with no arguments.
    """
    if isinstance(factory, partial) and not factory.args:
        return factory.func, factory.keywords
    return factory, {}


def get_learning_rate(factory: OptimizerFactory) -> float | None:
    """Read the learning rate from a factory's keyword arguments or signature.

    Args:
        factory: Builds an optimizer from parameters.

    Returns:
        The learning rate, or None if the factory does not expose one.
    """
    constructor, options = unpack_factory(factory)
    parameter = inspect.signature(constructor).parameters.get("lr")
    learning_rate = options.get("lr", None if parameter is None else parameter.default)
    return float(learning_rate) if isinstance(learning_rate, int | float) else None


def build_optimizer(
    factory: OptimizerFactory,
    parameters: Sequence[Tensor],
    learning_rate: float | None = None,
    allow_fused_unscaling: bool = True,
) -> Optimizer:
    """Build an optimizer, and override its learning rate.

    On CUDA, Adam and AdamW use their fused kernel, unless the factory sets ``fused`` or
    ``foreach``.

    Args:
        factory: Builds an optimizer from parameters.
        parameters: The tensors to optimize.
        learning_rate: For the first parameter group. The other groups keep their ratio to it.
            None keeps the factory's values.
        allow_fused_unscaling: Whether a fused step may unscale float16 gradients itself. That is
            too late for clipping.

    Returns:
        The optimizer.
    """
    _, options = unpack_factory(factory)
    # Only the constructor's argument enables unscaling; a group's option selects the kernel.
    defers_fusion = options.get("fused") and not allow_fused_unscaling
    optimizer = factory(parameters, **({"fused": False} if defers_fusion else {}))
    for group in optimizer.param_groups:
        if defers_fusion or (isinstance(optimizer, torch.optim.Adam) and _can_fuse(group)):
            group["fused"] = True
    base_rate = optimizer.param_groups[0]["lr"]
    if learning_rate is not None and learning_rate != base_rate:
        for group in optimizer.param_groups:
            group["lr"] = learning_rate * (group["lr"] / base_rate if base_rate else 1)
    return optimizer


def _can_fuse(group: dict[str, Any]) -> bool:
    """Return whether an Adam parameter group is on CUDA, and leaves the choice of kernel open."""
    is_open = group["fused"] is None and group["foreach"] is None and not group["differentiable"]
    parameters = group["params"]
    return is_open and all(tensor.is_cuda and tensor.is_floating_point() for tensor in parameters)


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Move the singular values of each matrix to about 1, by Newton-Schulz iteration.

    Args:
        matrices: ``(K, R, C)``.

    Returns:
        Matrices with the same singular vectors, ``(K, R, C)``.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-20)
    matrices = functional.hardshrink(matrices, _MIN_NEWTON_SCHULZ_ENTRY)
    for _ in range(_NEWTON_SCHULZ_ITERATIONS):
        gram = torch.bmm(matrices, matrices.mT)
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices


class MatrixDecayAdamW(torch.optim.AdamW):
    """AdamW without weight decay on biases, normalization gains and other 0-D or 1-D parameters.

    Args:
        params: The tensors to optimize.
        lr: Learning rate.
        weight_decay: For parameters with two or more dimensions.
        **options: Further arguments of ``torch.optim.AdamW``.
    """

    def __init__(
        self, params: Iterable[Tensor], lr: float = 1e-3, weight_decay: float = 1e-2, **options: Any
    ) -> None:
        params = list(params)
        matrices = [parameter for parameter in params if parameter.ndim > 1]
        vectors = [parameter for parameter in params if parameter.ndim <= 1]
        groups: list[dict[str, Any]] = [
            {"params": matrices},
            {"params": vectors, "weight_decay": 0.0},
        ]
        super().__init__(groups, lr, weight_decay=weight_decay, **options)


class Muon(torch.optim.AdamW):
    """Muon (Jordan et al., 2024) for weight matrices, and AdamW for all other parameters.

    ``torch.optim.Muon`` accepts only matrices, and iterates in bfloat16, which most CPUs emulate.

    Args:
        params: The tensors to optimize.
        lr: Learning rate of both algorithms.
        momentum: Nesterov momentum of the matrices.
        weight_decay: Decoupled weight decay of the matrices. Other parameters have none.
        fused: Must be False.
        bfloat16: Iterate in bfloat16 if the device has instructions for it.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 3e-3,
        momentum: float = 0.95,
        weight_decay: float = 0.0,
        fused: bool = False,
        bfloat16: bool = False,
    ) -> None:
        if fused:  # torch's loss scaler expects a fused optimizer to skip infinite gradients itself
            raise ValueError("Muon does not support fused=True")
        super().__init__(params, lr, _MUON_ADAMW_BETAS, weight_decay=0.0, foreach=True)
        self.momentum = momentum
        self.matrix_decay = weight_decay
        self.bfloat16 = bfloat16
        # Never evicted: a CUDA graph holds the addresses of a packing's indices.
        self._packings: dict[tuple[object, ...], MatrixPacking] = {}

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            matrices_by_type = defaultdict(list)
            others = []
            for parameter in group["params"]:
                is_wide_matrix = parameter.ndim == 2 and min(parameter.shape) >= _MIN_MUON_WIDTH
                if is_wide_matrix and parameter.requires_grad:
                    matrices_by_type[parameter.device, parameter.dtype].append(parameter)
                elif parameter.grad is not None:
                    others.append(parameter)
            for matrices in matrices_by_type.values():
                self._update_matrices(matrices, group["lr"])
            self._apply_adamw(others, group)
        return loss

    def _get_states(self, parameters: Sequence[Tensor], name: str) -> list[Tensor]:
        """Return the state ``name`` of each parameter, which starts as zeros of its shape."""
        for parameter in parameters:
            state = self.state[parameter]
            if not state:  # AdamW expects "step" in every state that it loads
                state["step"] = parameter.new_zeros((), dtype=torch.float32)
            if name not in state:
                state[name] = torch.zeros_like(parameter)
        return [self.state[parameter][name] for parameter in parameters]

    def _apply_adamw(self, parameters: list[Any], group: dict[str, Any]) -> None:
        """Apply one step of torch's fused AdamW kernel, with the options of ``group``."""
        first_moments = self._get_states(parameters, "exp_avg")
        second_moments = self._get_states(parameters, "exp_avg_sq")
        for parameter in parameters:  # load_state_dict leaves the step counts on the CPU
            self.state[parameter]["step"] = self.state[parameter]["step"].to(parameter.device)
        adamw(
            parameters,
            [parameter.grad for parameter in parameters],
            first_moments,
            second_moments,
            self._get_states(parameters, "max_exp_avg_sq") if group["amsgrad"] else [],
            self._get_states(parameters, "step"),
            fused=True,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            **{key: group[key] for key in ("amsgrad", "lr", "weight_decay", "eps", "maximize")},
        )

    def _update_matrices(self, matrices: list[Any], lr: float | Tensor) -> None:
        """Apply one Muon step to those of ``matrices``, each ``(R, C)``, that have a gradient."""
        indices = [index for index, matrix in enumerate(matrices) if matrix.grad is not None]
        if not indices:
            return
        weights = [matrices[index] for index in indices]
        gradients = [weight.grad for weight in weights]
        momenta = self._get_states(weights, "momentum")
        torch._foreach_lerp_(momenta, gradients, 1 - self.momentum)
        # A matrix without a gradient keeps its position, so that one packing serves every step.
        directions = list(matrices)
        nesterov_gradients = torch._foreach_lerp(gradients, momenta, self.momentum)
        for index, gradient in zip(indices, nesterov_gradients, strict=True):
            directions[index] = gradient
        orthogonalized = self._orthogonalize(directions)
        updates = [orthogonalized[index] for index in indices]
        scales = [_ADAM_UPDATE_RMS * max(weight.shape) ** 0.5 for weight in weights]
        torch._foreach_mul_(updates, scales)
        torch._foreach_mul_(updates, lr)
        torch._foreach_mul_(weights, 1 - lr * self.matrix_decay)
        torch._foreach_sub_(weights, updates)

    def _orthogonalize(self, matrices: list[Tensor]) -> list[Tensor]:
        """Apply ``orthogonalize_matrices`` to matrices of any shapes. Padding stays zero in it."""
        device = matrices[0].device
        dtype = matrices[0].dtype
        shapes = [matrix.shape for matrix in matrices]
        key = (device, *shapes)
        if key not in self._packings:
            self._packings[key] = MatrixPacking(shapes, _MAX_MUON_BATCH_COUNT, device)
        packing = self._packings[key]
        use_bfloat16 = self.bfloat16 and supports_bfloat16(device.type)
        batches = packing.pack(matrices, torch.bfloat16 if use_bfloat16 else dtype)
        return packing.unpack([orthogonalize_matrices(batch) for batch in batches], dtype)
