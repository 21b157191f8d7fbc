"""The ``pointmend`` command. Heavy imports wait until a subcommand runs, so help is instant."""

import argparse
import gc
import sys
from collections.abc import Sequence
from typing import NoReturn

import pointmend
from pointmend.cli import complete, experiments, export, prepare, profile, report
from pointmend.utils.error_reporting import report_error

_USAGE_EXIT_STATUS = 2
_INTERRUPT_EXIT_STATUS = 130  # 128 + SIGINT
# At the default threshold, collections during `import torch` slow down a short command.
_GC_THRESHOLD = 20_000
_EXAMPLES = """\
examples:
  pointmend complete scan.ply -o completed.ply --preview completed.png
  pointmend train size=small run_dir=runs/first
  pointmend evaluate ckpt=runs/first/checkpoints/best.ckpt
  pointmend complete scan.ply -o completed.ply --model runs/first/checkpoints/best.ckpt

Run `pointmend COMMAND --help` for more. POINTMEND_DEBUG=1 shows the traceback of an error.
"""


class _OneLineErrorParser(argparse.ArgumentParser):
    """A parser that prints an error without the usage text."""

    def error(self, message: str) -> NoReturn:
        self.exit(_USAGE_EXIT_STATUS, f"error: {message}; see `{self.prog} --help`\n")


def _build_parser() -> argparse.ArgumentParser:
    """Build the parser of the command and of all subcommands."""
    parser = _OneLineErrorParser(
        prog="pointmend",
        description="Complete partial 3D scans, and train and score the networks that do it.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    experiments.add_parsers(commands)
    complete.add_parser(commands)
    prepare.add_parser(commands)
    export.add_parser(commands)
    profile.add_parser(commands)
    report.add_parser(commands)
    return parser


def _run_subcommand(arguments: list[str]) -> int:
    """Parse ``arguments``, run their subcommand and return its exit status."""
    parser = _build_parser()
    command = parser.parse_known_args(arguments)[0].command
    if command in experiments.COMMAND_NAMES:
        from pointmend.experiments.launch.application import run_command

        return run_command(command, arguments[arguments.index(command) + 1 :])
    options = parser.parse_args(arguments)
    if command:
        return options.run(options)
    if options.version:
        print("pointmend", pointmend.__version__)
    else:
        parser.print_help()
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the ``pointmend`` command.

    Args:
        arguments: The arguments after the program name. None reads ``sys.argv``.

    Returns:
        The exit status: 0 on success, 1 after an error and 130 after Ctrl-C.
    """
    if arguments is None:  # a caller that passes arguments keeps its own garbage collector settings
        gc.set_threshold(_GC_THRESHOLD)
        arguments = sys.argv[1:]
    try:
        return _run_subcommand(list(arguments))
    except Exception as error:
        report_error(error)  # it raises a bug again
        return 1
    except KeyboardInterrupt:
        return _INTERRUPT_EXIT_STATUS
