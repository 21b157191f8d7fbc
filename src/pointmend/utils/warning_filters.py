"""Library warnings whose cause is a deliberate default, or lies inside Lightning."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_EXPECTED_WARNINGS = (
    # Loader workers would take the cores that CPU training needs.
    ".*does not have many workers",
    # The interval counts steps across epochs, so short epochs are logged too.
    ".*is smaller than the logging interval",
    # Lightning instantiates a class that torch has deprecated.
    ".*LeafSpec",
    # Both follow from an explicit choice: hardware=cpu, or a command started without srun.
    "GPU available but not used",
    "The `srun` command is available",
    # The loss scaler of 16-mixed skips the first steps while it lowers the scale.
    r"Detected call of `lr_scheduler\.step\(\)` before",
)


@contextmanager
def ignore_expected_warnings() -> Iterator[None]:
    """Filter the expected warnings while pointmend builds or runs a Trainer, until exit."""
    with warnings.catch_warnings():
        for message in _EXPECTED_WARNINGS:
            warnings.filterwarnings("ignore", message)
        yield
