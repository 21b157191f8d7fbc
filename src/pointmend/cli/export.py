"""The command ``pointmend export``."""

import argparse
from pathlib import Path
from typing import Any

from pointmend.errors import InputError

_DESCRIPTION = """\
Write a network without its training state, in the format of OUT's suffix:

  .safetensors  a model file, which loads wherever a checkpoint does, without Lightning
  .onnx         a graph for onnxruntime; needs pointmend[onnx]
  .pt2          a graph for torch.export.load

A graph maps `partial`, (B, N, 3), to `points`, (B, M, 3), and runs without pointmend. It is
compared with the network before it is written.
"""


def add_parser(commands: Any) -> None:
    """Add the command's parser.

    Args:
        commands: The main parser's subparsers.
    """
    parser = commands.add_parser(
        "export",
        help="convert a checkpoint to safetensors, ONNX or torch.export",
        description=_DESCRIPTION,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "model", metavar="MODEL", help="a checkpoint, a model file, hf://OWNER/NAME or `default`"
    )
    parser.add_argument("out", metavar="OUT", help="a .safetensors, .onnx or .pt2 file")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace OUT even if it is not an exported model"
    )
    parser.add_argument(
        "--points", type=int, metavar="M", help="a graph's output size, if the network allows any"
    )
    parser.add_argument(
        "--batch-size", type=int, metavar="B", help="fix a graph's batch size (default: free)"
    )
    parser.set_defaults(run=run_export)


def run_export(options: argparse.Namespace) -> int:
    """Export the model.

    Args:
        options: The parsed arguments.

    Returns:
        The exit status.
    """
    from pointmend.deployment import export, export_graph
    from pointmend.deployment.formats import GRAPH_FORMATS

    if Path(options.out).suffix.lower() not in GRAPH_FORMATS:
        if options.points is not None or options.batch_size is not None:
            raise InputError("--points and --batch-size apply only to an .onnx or a .pt2 file")
        export(options.model, options.out, options.overwrite)
        print(f"{options.model} -> {options.out}")
        return 0

    graph = export_graph(
        options.model,
        options.out,
        options.overwrite,
        n_points=options.points,
        batch_size=options.batch_size,
    )
    batch = graph.batch_size or "B"
    print(f"{options.model} -> {options.out}")
    input_shape = f"({batch}, {graph.input_points}, 3)"
    print(f"partial {input_shape} -> points ({batch}, {graph.output_points}, 3)")
    if graph.distance is None:
        print("It runs. The network draws random numbers, so the outputs were not compared.")
    else:
        print(f"It matches the network: CD-L1 is {graph.distance:.1e} of the output's size.")
    return 0
