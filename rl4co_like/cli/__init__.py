"""The command line. Commands import what they need when they run, so that `--help` is instant."""

import argparse
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from rl4co_like import __version__
from rl4co_like.cli.messages import PROGRAM, print_message
from rl4co_like.errors import InputError, InvalidSolutionError

__all__ = ["main"]

_COMMANDS = {
    "train": "train",
    "eval": "evaluate",
    "compare": "compare",
    "solve": "solve",
    "check": "check",
    "generate": "generate",
    "list": "catalogue",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{PROGRAM}: error: {message} (see {self.prog} --help)\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog=PROGRAM, description="Reinforcement learning for combinatorial optimization.")
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in _COMMANDS:
        module = _module_of(name)
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    parser = build_parser()
    words = list(sys.argv[1:] if argv is None else argv)
    # argparse would take a place west or south of (0, 0) for a flag.
    for index in reversed(range(1, len(words))):
        if words[index - 1] == "--depot" and not words[index].startswith("--"):
            words[index - 1 : index + 1] = [f"--depot={words[index]}"]
    arguments, rest = parser.parse_known_args(words)
    # Overrides may stand on both sides of a flag, which argparse cannot express.
    if rest and ("overrides" not in arguments or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        arguments.overrides += rest
    try:
        # Training handles signals itself, since it must finish its step before it saves.
        with nullcontext() if arguments.command == "train" else _sigterm_as_ctrl_c():
            return _module_of(arguments.command).run(arguments)
    except (InputError, InvalidSolutionError, FloatingPointError) as error:
        print_message(f"error: {error}")
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


@contextmanager
def _sigterm_as_ctrl_c() -> Iterator[None]:
    """Schedulers and containers stop a job with SIGTERM, which would otherwise lose its results."""
    if threading.current_thread() is not threading.main_thread():
        yield  # Only the main thread may set a handler.
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _module_of(command: str) -> ModuleType:
    return import_module(f"{__name__}.{_COMMANDS[command]}")
