"""``resolve_config``: the one step from what Hydra composes to the configuration that runs."""

from collections.abc import Collection, Mapping, Sequence

from omegaconf import DictConfig, OmegaConf, open_dict

from pointmend.errors import InputError
from pointmend.experiments.config import inheritance, stored_run, validation
from pointmend.experiments.config.batch_size import resolve_batch_size
from pointmend.experiments.config.length import apply_explicit_length
from pointmend.experiments.config.list_groups import check_distinct_entries
from pointmend.experiments.config.model_defaults import merge_default_loss
from pointmend.experiments.config.overrides import get_override_keys, parse_override_values
from pointmend.experiments.runs.directory import RunDirectory

_SCHEDULER_MODULE = "torch.optim.lr_scheduler."


def resolve_config(
    command: str,
    config: DictConfig,
    overrides: Sequence[str],
    choices: Mapping[str, str],
    *,
    user_keys: Collection[str],
    run: RunDirectory | None = None,
    is_grid_sweep: bool = False,
) -> None:
    """Validate a composed configuration, and set the values that follow from others.

    Hydra must still be initialized. Nothing changes the configuration after this function.

    Args:
        command: ``"train"``, ``"evaluate"`` or ``"features"``.
        config: What Hydra composed, without its ``hydra`` node. It is changed in place.
        overrides: The overrides that it was composed with, including the implied ones.
        choices: The selected option of each config group.
        user_keys: The keys and groups on the command line, without the implied ones.
        run: The run directory. A run of an earlier release there keeps its stored values.
        is_grid_sweep: The job is part of a sweep that is not a hyperparameter search.

    Raises:
        InputError: An option does not exist, or a key is unknown, unused or contradicts another.
    """
    is_training = command == "train"
    override_values = parse_override_values(overrides)
    override_keys = get_override_keys(overrides) | set(override_values)
    stored_overrides = stored_run.read_format_2_overrides(run) if run and is_training else None

    validation.check_group_choices(override_values, choices)
    check_distinct_entries(command, config, overrides)
    validation.check_known_keys(command, config)
    if command != "evaluate":
        apply_explicit_length(command, config, overrides, override_values)
    # Earlier releases accepted overrides without an effect, and their commands must still resume.
    new_values = {
        key: value for key, value in override_values.items() if key not in (stored_overrides or ())
    }
    validation.check_overrides_are_used(command, config, new_values)
    resolve_batch_size(config, override_keys)

    if is_training:
        if config.init is not None:
            inheritance.inherit_model_config(config, override_keys, choices)
        _resolve_input_points(config, override_keys)
        merge_default_loss(config)
        _add_scheduler_defaults(config.optim.get("schedule"))
        # A search tunes hyperparameters, so it must not see the test split.
        if is_grid_sweep and "test" not in config.tests:
            test = {"split": "test", "optional": True}
            OmegaConf.update(config, "tests.test", test, force_add=True)
    if command == "evaluate" and config.ckpt is not None and "data" not in user_keys:
        inheritance.inherit_data_config(config, user_keys)
    record_model_changes(config, override_keys)

    if run is not None:
        if stored_overrides is not None:
            stored_run.restore_format_2_recipe(config, run, override_values, stored_overrides)
        stored_run.restore_changed_defaults(config, run, user_keys)
        if is_training:
            stored_run.restore_per_process_batch_size(config, run)
            if config.name is None and "name" not in override_keys:
                inheritance.merge_stored_config(config, run.stored_config, ["name"])


def _add_scheduler_defaults(node: object) -> None:
    """Make a torch scheduler a factory, and let ``ReduceLROnPlateau`` follow ``monitor``."""
    if not isinstance(node, DictConfig):
        return
    target = str(node.get("_target_"))
    with open_dict(node):
        if target.startswith(_SCHEDULER_MODULE):
            node["_partial_"] = True
        if target.endswith("ReduceLROnPlateau") and "monitor" not in node:
            node.monitor = "${monitor}"
            node.setdefault("mode", "${monitor_mode}")
    for part in node.get("schedulers") or ():
        _add_scheduler_defaults(part)


def _resolve_input_points(config: DictConfig, override_keys: Collection[str]) -> None:
    """Copy ``data.input_points``, if it is set, to ``model.input_points``."""
    input_points = config.data.get("input_points")
    if not input_points or "input_points" not in config.model:
        return
    if "model.input_points" in override_keys and config.model.input_points != input_points:
        raise InputError(
            f"model.input_points={config.model.input_points} and data.input_points={input_points} "
            "must be equal; give only one"
        )
    config.model.input_points = input_points


def record_model_changes(config: DictConfig, override_keys: Collection[str]) -> None:
    """Store the overridden network arguments in ``config.model_changes``.

    Only these replace the arguments that ``config.ckpt`` stores; the model's defaults do not.

    Args:
        config: Changed in place, if it has a ``ckpt``.
        override_keys: The dotted keys that the user set.
    """
    names = {key.split(".")[1] for key in override_keys if key.startswith("model.")}
    if names and config.get("ckpt") is not None:
        changes = {name: value for name, value in config.model.items() if name in names}
        with open_dict(config):
            config.model_changes = changes
