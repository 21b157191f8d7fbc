"""The module and the batch that the checks and the timings run."""

import torch

from pointmend.experiments.builders import instantiate_data_module, instantiate_module
from pointmend.experiments.config.composition import compose


def build_experiment(model, overrides):
    """Build a model, and one training batch of generated shapes at its recipe's batch size.

    Args:
        model: A value of ``model=``.
        overrides: Further config overrides.

    Returns:
        The resolved config, the module and the batch, on the CPU.
    """
    data_overrides = ["data.train_shapes=${optim.batch_size}", "data.num_workers=0"]
    config = compose("train", [f"model={model}", *data_overrides, *overrides])
    torch.manual_seed(0)
    module = instantiate_module(config)
    data = instantiate_data_module(module.network, config)
    module.prepare_training(data)
    return config, module, next(iter(data.train_dataloader()))
