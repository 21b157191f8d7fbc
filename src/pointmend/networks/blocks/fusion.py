"""Selection between a block's fused path and its unfused path.

A fused path reads the weights of its layers and splits, merges or reorders their matrix
multiplications. An unfused path calls every layer as a module.
"""

from torch import nn

_fusion_enabled = True


class set_fused:
    """Enable or disable the fused paths of all blocks in this process.

    Like ``torch.set_grad_enabled``, it works as a function call and as a context manager. The
    two paths differ only in rounding.

    Args:
        enabled: If False, every block calls each of its layers as a module, on that layer's
            full input.
    """

    def __init__(self, enabled: bool = True) -> None:
        global _fusion_enabled
        self._previous = _fusion_enabled
        _fusion_enabled = bool(enabled)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        set_fused(self._previous)


def has_no_hooks(layer: nn.Module) -> bool:
    """Check that a module has no hooks and that its ``forward`` is not patched.

    Pruning registers a hook. Global hooks are ignored: profilers register them, and should
    measure the step as it normally runs.

    Args:
        layer: The module to inspect. Its children are not inspected.

    Returns:
        True if calling ``layer`` runs only the ``forward`` of its class.
    """
    # torch has no public API that lists hooks.
    return not (
        layer._forward_hooks
        or layer._forward_pre_hooks
        or layer._backward_hooks
        or layer._backward_pre_hooks
        or "forward" in layer.__dict__
    )


def fusable(layer_class: type[nn.Module], *layers: nn.Module) -> bool:
    """Check whether a block may skip or split the call to layers, or overwrite their outputs.

    A module adds conditions of its own through a property named ``allows_fusion``.

    Args:
        layer_class: The exact class that the fused path implements. Subclasses, wrappers and
            parametrized layers do not match.
        *layers: The modules to check.

    Returns:
        True if fusion is enabled and every layer is a ``layer_class`` without hooks.
    """
    return _fusion_enabled and all(
        type(layer) is layer_class and has_no_hooks(layer) and getattr(layer, "allows_fusion", True)
        for layer in layers
    )
