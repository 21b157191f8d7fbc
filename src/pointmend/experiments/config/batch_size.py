"""The choice between the global and the per-process batch size."""

from collections.abc import Collection

from omegaconf import DictConfig, OmegaConf

from pointmend.errors import InputError


def follows_recipe(config: DictConfig, key: str) -> bool:
    """Check whether a batch size interpolates ``optim.batch_size``.

    Args:
        config: The configuration of a job.
        key: ``"batch_size"`` or ``"global_batch_size"``, below ``data``.

    Returns:
        False if the key is absent or has an explicit value.
    """
    return key in config.data and OmegaConf.is_interpolation(config.data, key)


def resolve_batch_size(config: DictConfig, override_keys: Collection[str]) -> None:
    """Clear ``data.global_batch_size`` where an explicit ``data.batch_size`` takes precedence.

    Args:
        config: Changed in place.
        override_keys: The keys that the overrides of the job set.

    Raises:
        InputError: The overrides set both.
    """
    if config.data.get("global_batch_size") is None:
        return
    if "data.batch_size" in override_keys and "data.global_batch_size" in override_keys:
        raise InputError(
            f"data.batch_size={config.data.batch_size} is for each process and "
            f"data.global_batch_size={config.data.global_batch_size} for all; give only one"
        )
    has_explicit_local_size = not follows_recipe(config, "batch_size")
    if "data.batch_size" in override_keys or (
        has_explicit_local_size and follows_recipe(config, "global_batch_size")
    ):
        config.data.global_batch_size = None
