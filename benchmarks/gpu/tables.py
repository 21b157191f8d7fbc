"""The Markdown tables of a verification's results."""

import re

_RESULTS_BLOCK = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)


def _format_agreement(record, _):
    errors = {
        f"Error of the {name}": f"{error:.1e} (CPU {record['cpu_errors'][name]:.1e})"
        for name, error in record["errors"].items()
    }
    return {"`model=`": f"`{record['model']}`", "Precision": record["precision"], **errors}


def _format_training(record, _):
    return {
        "`model=`": f"`{record['model']}`",
        "Mode": record["mode"],
        "First loss": f"{record['first_loss']:.4f}",
        "Last loss": f"{record['last_loss']:.4f}",
        "Start-up": f"{record['startup_seconds']:.1f} s",
    }


def _format_operator(record, _):
    return {
        "Operator": record["operator"],
        "Clouds": f"{record['batch_size']} x {record['point_count']:,}",
        "Ours": f"{1e3 * record['seconds']:.2f} ms",
        "Baseline": record["baseline"],
        "Ratio": f"{record['baseline_seconds'] / record['seconds']:.1f}x",
    }


def _format_step(record, records):
    references = {row["model"]: row for row in records if row["mode"] == "reference"}
    reference = references.get(record["model"])
    return {
        "`model=`": f"`{record['model']}`",
        "Batch": record["batch_size"],
        "Mode": record["mode"],
        "Step": f"{1e3 * record['step_seconds']:.1f} ms",
        "Ratio": f"{reference['step_seconds'] / record['step_seconds']:.1f}x" if reference else "",
        "Memory": f"{record['peak_bytes'] / 1e6:,.0f} MB" if record["peak_bytes"] else "",
        "Kernels": f"{record['kernel_count']:,}",
    }


def _format_error(record, _):
    return {"Task": record["task"], "Error": record["error"]}


_SECTIONS = {
    "errors": ("Tasks that did not finish", _format_error),
    "steps": ("Training steps", _format_step),
    "operators": ("Operators", _format_operator),
    "agreement": ("Agreement with the CPU", _format_agreement),
    "training": ("Short trainings", _format_training),
}


def format_tables(results):
    """Format the contents of the JSON file as Markdown, with a table for each section."""
    lines = [f"Measured on {results['machine']}, in {results['seconds']:.0f} s."]
    for section, (title, format_row) in _SECTIONS.items():
        records = [record for record in results["records"] if record["section"] == section]
        if not records:
            continue
        records.sort(key=lambda record: record.get("model", ""))
        rows = [format_row(record, records) for record in records]
        if "passed" in records[0]:
            for row, record in zip(rows, records, strict=True):
                row["Check"] = "passed" if record["passed"] else "**failed**"
        cells = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
        lines += ["", f"### {title}", "", *(f"| {' | '.join(map(str, row))} |" for row in cells)]
    return "\n".join(lines) + "\n"


def insert_tables(page, results):
    """Return the text ``page`` with the tables of ``results`` between its two markers."""
    return _RESULTS_BLOCK.sub(lambda _: format_tables(results), page)
