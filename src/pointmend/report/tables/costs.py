"""The columns of a network's size and speed."""

from typing import NamedTuple

from pointmend.report.rows import Row
from pointmend.report.tables.base import Cell, Column
from pointmend.report.tables.scores import MISSING_CELL


class _CostFormat(NamedTuple):
    """How one cost is displayed."""

    key: str
    heading: str
    unit: float
    number_format: str
    is_printed: bool = True


_FORMATS = {
    "parameters": _CostFormat("parameters", "Parameters", 1, ",.0f"),
    "macs": _CostFormat("macs", "MACs (G)", 1e9, ",.2f"),
    "fused_macs": _CostFormat("fused_macs", "Fused MACs (G)", 1e9, ",.2f", is_printed=False),
    "latency_ms": _CostFormat("latency", "Latency (ms)", 1, ",.1f"),
    "peak_memory_bytes": _CostFormat("memory", "Memory (MB)", 1e6, ",.0f"),
    "training_seconds": _CostFormat("training", "Training, min", 60, ".1f", is_printed=False),
}


def collect_costs(row: Row) -> dict[str, float | None]:
    """Collect a row's unscaled costs, by their names in ``profile.json`` and ``report.csv``."""
    recorded = {"parameters": row.parameter_count, "training_seconds": row.training_seconds}
    return {name: row.profile.get(name) for name in _FORMATS} | recorded


def _describe_devices(rows: list[Row]) -> str:
    """Return the sentence that states how latency and memory were measured."""
    setups = dict.fromkeys(
        f"{row.profile.get('device')}, at batch size {row.profile.get('batch_size')}"
        for row in rows
        if row.profile
    )
    if len(setups) > 1:
        return f"Latency and memory are not comparable between rows: {'; '.join(setups)}."
    return f"Latency and peak memory on {''.join(setups)}."


def build_cost_columns(rows: list[Row]) -> list[Column]:
    """Build a column for each cost that any row has.

    Args:
        rows: The measured rows of a table.

    Returns:
        The parameters, the results of ``pointmend profile``, and the training time.
    """
    captions = {
        "macs": "MACs are those of the published, unfused graph, for one cloud.",
        "fused_macs": "Fused MACs are those of the graph that pointmend runs.",
        **dict.fromkeys(("latency", "memory"), _describe_devices(rows)),
    }
    row_costs = list(map(collect_costs, rows))
    columns = []
    for name, (key, heading, unit, number_format, is_printed) in _FORMATS.items():
        values = [costs[name] for costs in row_costs]
        if any(value is not None for value in values):
            cells = [
                MISSING_CELL if value is None else Cell(format(value / unit, number_format))
                for value in values
            ]
            print_heading = heading if is_printed else None
            columns.append(
                Column(key, heading, print_heading, cells, caption=captions.get(key, ""))
            )
    return columns
