"""The volume of a completed shape, with a range that holds the true one nine times in ten."""

from typing import NamedTuple


class VolumeEstimate(NamedTuple):
    """A volume and its uncertainty. ``str`` gives the text that ``pointmend complete`` prints.

    Attributes:
        value: The volume of the mesh.
        lower: The lower end of the 90% range of the true volume.
        upper: Its upper end.
        measured_fraction: The part of the mesh's area that the scan covers, from 0 to 1.
        unit: The length unit whose cube the volumes are in, such as ``"m"``, or None if unknown.
    """

    value: float
    lower: float
    upper: float
    measured_fraction: float
    unit: str | None = None

    def __str__(self) -> str:
        unit = f" {self.unit}^3" if self.unit else ""
        return (
            f"volume {self.value:.4g}{unit} (90% range {self.lower:.4g} to {self.upper:.4g}), "
            f"{self.measured_fraction:.0%} of the surface measured"
        )
