"""The network arguments that an authors' checkpoint leaves open, and that its dataset implies."""

from typing import Any

import yaml
from omegaconf import DictConfig

from pointmend.errors import InputError
from pointmend.experiments.config.groups import CONFIG_DIRECTORY
from pointmend.experiments.config.instantiation import instantiate
from pointmend.networks.checkpoint import ModelFile


def find_dataset_arguments(model_file: ModelFile, config: DictConfig) -> dict[str, Any]:
    """Find the arguments with which the authors ran a network on the dataset of ``config``.

    Their files store only weights, whose shapes can be the same for several datasets.

    Args:
        model_file: Any model file.
        config: The resolved configuration of ``evaluate``.

    Returns:
        The contents of ``conf/model/<model>_on/<data>.yaml``. Empty for a file in our format,
        which stores its arguments, and for weights that do not fit those arguments.
    """
    if not model_file.description.get("imported"):
        return {}
    dataset_name = getattr(instantiate(config, "data", _partial_=True).func, "name", None)
    path = CONFIG_DIRECTORY / f"model/{model_file.description['name']}_on/{dataset_name}.yaml"
    if not path.is_file():
        return {}
    arguments = yaml.safe_load(path.read_bytes())
    try:
        model_file.build_network(model_file.get_network_class(), **arguments)
    except InputError:  # the weights were trained on another dataset
        return {}
    return arguments
