"""Point cloud completion. Subpackages are imported on first use, so this import is fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pointmend.experiments.builders import build_module
    from pointmend.inference import load
    from pointmend.networks import list_models, register_network
    from pointmend.structures import Mesh, PointCloud

__all__ = ["Mesh", "PointCloud", "build_module", "list_models", "load", "register_network"]

_DEFINING_MODULES = {
    "Mesh": "structures",
    "PointCloud": "structures",
    "build_module": "experiments.builders",
    "list_models": "networks",
    "load": "inference",
    "register_network": "networks",
}
_SUBMODULES = (
    "errors",
    "structures",
    "ops",
    "io",
    "geometry",
    "networks",
    "losses",
    "metrics",
    "synthetic",
    "data",
    "viz",
    "deployment",
    "profiling",
    "inference",
    "evaluation",
    "training",
    "experiments",
)


def __getattr__(name: str) -> Any:
    if name in _DEFINING_MODULES:
        return getattr(import_module(f"{__name__}.{_DEFINING_MODULES[name]}"), name)
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES, "__version__"]
