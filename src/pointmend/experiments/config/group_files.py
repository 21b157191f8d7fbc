"""Reading the files of config groups one by one, for rules that their merged result cannot show."""

from collections.abc import Iterator, Sequence

from hydra.core.global_hydra import GlobalHydra
from hydra.types import RunMode

from pointmend.experiments.config.overrides import flatten_config
from pointmend.migrations import FlatConfig


def read_group_files(
    command: str, overrides: Sequence[str], groups: Sequence[str]
) -> Iterator[tuple[str, FlatConfig]]:
    """Read the files that a job selects from some groups. Hydra must be initialized.

    Args:
        command: ``"train"``, ``"evaluate"`` or ``"features"``.
        overrides: The overrides of the job.
        groups: The names of the groups.

    Yields:
        Each file's path, such as ``"optim/pcn"``, and its values by full key, in merge order.
    """
    loader = GlobalHydra.instance().config_loader()
    for entry in loader.compute_defaults_list(command, list(overrides), RunMode.RUN).defaults:
        path = entry.config_path
        if path.partition("/")[0] in groups:
            source = next(source for source in loader.get_sources() if source.is_config(path))
            prefix = f"{entry.package}." if entry.package else ""
            yield path, flatten_config(source.load_config(path).config, prefix)
