"""Running one job in one process for each device of this machine, as torchrun does.

Lightning's ``ddp`` would start the whole command again, and so repeat a sweep. Its ``ddp_spawn``
pickles the Trainer, which fails for callbacks such as ``EMAWeightAveraging``. Here each rank gets
only the configuration, builds its own objects and joins plain DDP.
"""

import logging
import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf
from pytorch_lightning.plugins.environments import LightningEnvironment
from torch import distributed

from pointmend.data.parallel import START_METHOD
from pointmend.errors import DivergenceError, InputError
from pointmend.experiments.trainer import build_trainer

LIGHTNING_LOGGER_NAMES = ("pytorch_lightning", "lightning_fabric")
_CLEANUP_TIMEOUT = 5.0  # seconds for rank 0 to close its logs after another rank has failed
_RANK_START_METHOD = "spawn"  # a forked process could use neither CUDA nor OpenMP


def _exit_with_parent() -> None:
    """Wait until the parent process has ended, and then end this one."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _run_rank(
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
    environment: dict[str, str],
    hydra_config: Any,
    log_levels: dict[str, int],
    connection: Connection,
) -> None:
    """Set up a rank, and send the result or the exception of ``function`` to the parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    # A spawned process defaults to spawn, whose named semaphores leak if the process is killed.
    multiprocessing.set_start_method(START_METHOD, force=True)
    os.environ.update(environment)
    HydraConfig.instance().cfg = hydra_config
    for name, level in log_levels.items():
        logging.getLogger(name).setLevel(level)
    try:
        result = function(*arguments)
        if distributed.is_initialized():
            distributed.barrier()
            distributed.destroy_process_group()
        connection.send(result)
    except (InputError, DivergenceError, OSError, SystemExit) as error:
        error.add_note(traceback.format_exc())
        connection.send(error)
    except Exception:  # a bug; its traceback is sent as text, as it may not be picklable
        rank = environment["LOCAL_RANK"]
        connection.send(RuntimeError(f"local rank {rank} failed:\n{traceback.format_exc()}"))


def _receive_outcome(connection: Connection, process: BaseProcess) -> Any:
    """Return what the rank has sent, or a ``ChildProcessError`` if it ended without sending."""
    try:
        return connection.recv()
    except EOFError:
        process.join()
        return ChildProcessError(f"{process.name} ended with exit code {process.exitcode}")


def _wait_for_ranks(ranks: dict[Any, BaseProcess]) -> Any:
    """Return the first rank's result, or raise the first exception of any rank."""
    first_connection = next(iter(ranks))
    outcomes: dict[Any, Any] = {}
    while len(outcomes) < len(ranks):
        for connection in wait(list(ranks.keys() - outcomes.keys())):
            outcomes[connection] = _receive_outcome(connection, ranks[connection])  # type: ignore[arg-type]
        errors = [outcome for outcome in outcomes.values() if isinstance(outcome, BaseException)]
        if errors:
            ranks[first_connection].join(_CLEANUP_TIMEOUT)
            # The peers of a failed rank raise RuntimeError when they lose their connection to it.
            raise min(errors, key=lambda error: isinstance(error, RuntimeError))
    for process in ranks.values():
        process.join()
    return outcomes[first_connection]


def launch_ranks[Result](
    function: Callable[..., Result], config: DictConfig, *arguments: Any
) -> Result:
    """Call ``function(config, *arguments)`` in one new process for each local device.

    If one rank fails, the others are stopped and its exception is raised here.

    Args:
        function: A module-level function, as it is pickled.
        config: The resolved configuration of the job. Its Trainer determines the device count.
        *arguments: Further picklable arguments of ``function``.

    Returns:
        The result of local rank 0.
    """
    device_count = build_trainer(config, [], Path()).num_devices  # this Trainer writes nothing
    cluster = LightningEnvironment()
    address = {"MASTER_ADDR": cluster.main_address, "MASTER_PORT": str(cluster.main_port)}
    resolved_config = config.copy()
    OmegaConf.resolve(resolved_config)  # the ranks lack the resolvers of this process
    log_levels = {name: logging.getLogger(name).level for name in LIGHTNING_LOGGER_NAMES}
    context: Any = multiprocessing.get_context(_RANK_START_METHOD)
    ranks: dict[Any, BaseProcess] = {}
    try:
        for rank in range(device_count):
            receiver, sender = context.Pipe(duplex=False)
            process = context.Process(
                target=_run_rank,
                name=f"local rank {rank}",
                args=(
                    function,
                    (resolved_config, *arguments),
                    address | {"LOCAL_RANK": str(rank)},
                    HydraConfig.instance().cfg,
                    log_levels,
                    sender,
                ),
            )
            with sender:
                process.start()
            ranks[receiver] = process
        return _wait_for_ranks(ranks)
    finally:
        for receiver, started_process in ranks.items():
            started_process.kill()
            started_process.join()
            receiver.close()
