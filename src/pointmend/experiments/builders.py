"""Building the network, the Lightning module and the data module of a configuration."""

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig
from torch import nn

from pointmend.data import CompletionDataModule
from pointmend.errors import InputError, check_choice
from pointmend.experiments.config.composition import compose
from pointmend.experiments.config.inheritance import read_initial_model
from pointmend.experiments.config.instantiation import instantiate, wrap_argument_errors
from pointmend.experiments.model_files import clear_model_cache
from pointmend.networks.base import as_network
from pointmend.training.module import CompletionModule
from pointmend.utils.serialization import deserialize_value


def instantiate_data_module(network: nn.Module | None, config: DictConfig) -> CompletionDataModule:
    """Build the data module that ``config.data`` describes.

    Args:
        network: The data takes its input size from this network. None keeps the scans whole.
        config: The resolved configuration of a job.

    Returns:
        The data module. One whose class sets no ``name`` is named after its ``data=`` option.
    """
    data = instantiate(config, "data")
    if not isinstance(data, CompletionDataModule):
        raise InputError(
            "data: a dataset must subclass pointmend.data.CompletionDataModule, "
            f"got {type(data).__name__}; give torch datasets as train, val and test of data=torch"
        )
    if data.name == type(data).__name__ and HydraConfig.initialized():
        data.name = HydraConfig.get().runtime.choices.get("data", data.name)
    if network is not None:
        data.adapt_to(as_network(network))
    return data


def instantiate_network(config: DictConfig) -> nn.Module:
    """Build the network of a configuration.

    Args:
        config: The resolved configuration of ``train``.

    Returns:
        ``config.model``, with the weights of ``config.init`` if that is set.
    """
    if config.get("init") is None:
        return instantiate(config, "model")
    model_file = read_initial_model(config)
    make_network = instantiate(config, "model", _partial_=True)
    # Arguments that are no literal values, such as tensors, are not in the configuration.
    stored_arguments = model_file.description["arguments"] or {}
    arguments = {key: value for key, value in stored_arguments.items() if key not in config.model}
    with wrap_argument_errors("model"):
        network = make_network(**deserialize_value(arguments))
    return model_file.load_weights(network)


def is_trainable(network: nn.Module) -> bool:
    """Check whether a network has anything to optimize.

    Args:
        network: Any network that a ``CompletionModule`` accepts.

    Returns:
        True if a parameter requires a gradient.
    """
    return any(parameter.requires_grad for parameter in as_network(network).parameters())


def instantiate_module(config: DictConfig) -> CompletionModule:
    """Build the Lightning module of a configuration.

    Args:
        config: The resolved configuration of ``train``.

    Returns:
        The network with its loss, optimizer and learning rate schedule.

    Raises:
        InputError: A part rejects its arguments, or there is nothing to train or to test.
    """
    network = instantiate_network(config)
    loss = instantiate(config, "loss")
    if not is_trainable(network):
        if any(test is not None for test in config.tests.values()):
            return CompletionModule(network, loss)  # a row of a grid that is only scored
        name = type(network).__name__
        raise InputError(f"{name} has nothing to train; score it with `pointmend evaluate model=`")
    make_optimizer = instantiate(config, "optim.optimizer")
    with wrap_argument_errors("optim"):
        make_optimizer(network.parameters())  # fails before the run writes anything
    check_choice("compile", config.compile, (False, True))
    check_choice("cuda_graph", config.cuda_graph, (False, True))
    schedule = instantiate(config, "optim.schedule")
    return CompletionModule(
        network,
        loss,
        make_optimizer,
        schedule,
        compile=config.compile,
        cuda_graph=config.cuda_graph,
    )


def build_module(model: str = "sfa_rfa", *overrides: str) -> CompletionModule:
    """Build a model with the loss and the optimizer of its paper.

    Args:
        model: One of ``list_models()``.
        *overrides: As on the command line, such as ``"size=small"``, ``"optim.lr=1e-3"`` or
            ``"init=default"``.

    Returns:
        A module for any Lightning ``Trainer``.
    """
    try:
        return instantiate_module(compose("train", [f"model={model}", *overrides]))
    finally:
        clear_model_cache()
