"""One run of the `solve` command, over any number of files. No bad file stops the rest."""

import argparse
import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rl4co_like.cli.check import reading_options
from rl4co_like.cli.solve_display import print_table, progress_bar
from rl4co_like.errors import InputError, InvalidSolutionError
from rl4co_like.formats import SOLUTION_SUFFIXES, BestKnown, Instance, read_instances
from rl4co_like.formats.paths import split_selector
from rl4co_like.formats.readers.request import Request
from rl4co_like.solving import Result, Solver
from rl4co_like.solving.folders import list_instance_files
from rl4co_like.solving.report import Report
from rl4co_like.solving.summary import Record, is_results_table, make_record, results_path, write_csv
from rl4co_like.solving.wording import printable

_INFEASIBLE, _BAD_INPUT, _INTERRUPTED = 1, 2, 130


class Run:
    """What is wrong for every file is raised here, once, before any time is spent."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments, self.options = arguments, reading_options(arguments)
        Request(Path(), **self.options)  # Checks the options.
        self.solver = Solver(
            policy=arguments.policy,
            use_policy=not arguments.no_policy,
            time_limit=arguments.time_limit,
            seed=arguments.seed,
        )
        self.best_known = BestKnown(arguments.best_known) if arguments.best_known else None
        _check_outputs(arguments)
        if self.solver.policies:
            self.solver.policies.given()
        self.report = Report() if arguments.report else None
        self.rows: list[Record] = []
        self.failures: list[str] = []
        self.written: list[Path] = []
        self.used_names: set[str] = set()
        self.writes_beside_instances = False
        self.warned: set[str] = set()
        self.status = 0

    def execute(self) -> int:
        """Solve everything, write what there is even after Ctrl-C, and return the exit status."""
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = self._warn
            try:
                self._solve_all()
            except KeyboardInterrupt:
                self.status = _INTERRUPTED
            self._finish()
        return self.status

    def _solve_all(self) -> None:
        files = []
        for path in self.arguments.paths:
            with self._surviving(path):
                files += list_instance_files(path)
        if out := self.arguments.out:
            self.writes_beside_instances = out.resolve() in {file.parent.resolve() for file in files}
        done, total = 0, len(files)
        with progress_bar(self.arguments.json) as progress:
            task = progress.add_task("", total=total)
            for file in files:
                instances = []
                with self._surviving(file):
                    instances = read_instances(file, **self.options)
                total += len(instances) - 1
                for instance in instances:
                    progress.update(task, description=printable(instance.name), completed=done, total=total)
                    interrupted = False
                    with self._surviving(file):
                        result = self.solver.solve(instance)
                        interrupted = result.interrupted
                        self._keep(file, result)
                    done += 1
                    if interrupted and total > 1:
                        raise KeyboardInterrupt

    def _keep(self, file: Path, result: Result) -> None:
        record = make_record(result, self._look_up(file, result.instance))
        self.rows.append(record | {"file": str(file), "solution": None})
        if self.arguments.json:
            print(json.dumps(record), flush=True)
        if self.report:
            self.report.add(result)
        if not result.feasible:
            hint = "a longer --time-limit" if self.arguments.time_limit else "a --time-limit above 0"
            self._fail(f"{file}: no feasible solution: {result.violation}; try {hint}", _INFEASIBLE)
            return
        suffix, folder = SOLUTION_SUFFIXES[result.problem], self.arguments.out
        name = self._unused_name(result.name, suffix)
        if folder:
            result.write(path := folder / f"{name}{suffix}")
            self.written.append(path)
        if self.arguments.plot:
            result.plot(path := (folder or Path()) / f"{name}.png")
            self.written.append(path)

    def _look_up(self, file: Path, instance: Instance) -> float | None:
        """A contradiction in the table costs the gap, but not the solution."""
        with self._surviving(file):
            return self.best_known.lookup(file, instance) if self.best_known else None
        return None

    def _unused_name(self, name: str, suffix: str) -> str:
        """Number a name that this run has used, or whose solution file may be a published one."""
        candidate, count = name, 1
        while candidate.casefold() in self.used_names or (
            self.writes_beside_instances and (self.arguments.out / f"{candidate}{suffix}").exists()
        ):
            count += 1
            candidate = f"{name}-{count}"
        self.used_names.add(candidate.casefold())
        return candidate

    def _finish(self) -> None:
        arguments, records = self.arguments, [row for row in self.rows if "error" not in row]
        if records and not arguments.json:
            print_table(records)
        has_folder = any(path.is_dir() for path in arguments.paths)
        by_default = has_folder and records and (arguments.out or not arguments.json)
        tables = []
        if table := arguments.csv or (by_default and results_path(arguments.out or Path())):
            with self._surviving(table):
                write_csv(table, self.rows)
                tables.append(table)
        if self.report:
            with self._surviving(arguments.report):
                self.report.write(arguments.report, records, self.failures, self._remark(records))
                tables.append(arguments.report)
        if not arguments.json:
            many = [f"{len(self.written)} files to {self.written[0].parent}"] if len(self.written) > 4 else []
            for written in [*(many or self.written), *tables]:
                print(f"Wrote {printable(str(written))}")
        if self.status == _INTERRUPTED:
            print(f"rl4co-like: stopped by Ctrl-C; instances done: {len(records)}", file=sys.stderr)

    def _remark(self, records: list[Record]) -> str:
        feasible, arguments = sum(record["feasible"] for record in records), self.arguments
        remark = f"Feasible solutions: {feasible} of {len(records)}. "
        remark += f"Search: {arguments.time_limit:g} s for each instance. Seed: {arguments.seed}."
        return remark + " The run was stopped by Ctrl-C." * (self.status == _INTERRUPTED)

    @contextmanager
    def _surviving(self, file: Path) -> Iterator[None]:
        """Report an error in the block as this file's, and go on."""
        try:
            yield
        except BrokenPipeError:
            raise  # Nobody reads the output any more, which is no fault of this file.
        except Exception as error:
            message = _describe(error)
            # An error about the policy does not say which of several files it stopped.
            message = message if message.startswith(str(split_selector(file)[0])) else f"{file}: {message}"
            self.rows.append({"file": str(file), "error": message})
            self._fail(message, _BAD_INPUT if isinstance(error, InputError) else _INFEASIBLE)

    def _fail(self, message: str, status: int) -> None:
        print(f"rl4co-like: error: {printable(message)}", file=sys.stderr)
        self.failures.append(message)
        self.status = max(self.status, status)

    def _warn(self, message: Warning | str, *_: Any, **__: Any) -> None:
        if (text := printable(str(message))) not in self.warned:
            self.warned.add(text)
            print(f"rl4co-like: warning: {text}", file=sys.stderr)


def _describe(error: Exception) -> str:
    if isinstance(error, InputError | InvalidSolutionError | FloatingPointError | MemoryError):
        return str(error) or "out of memory"
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}".removesuffix(": ")


def _check_outputs(arguments: argparse.Namespace) -> None:
    if arguments.out and arguments.out.is_file():
        raise InputError(f"{arguments.out}: --out must be a folder, but this is a file")
    inputs = {path.resolve() for path in (*arguments.paths, arguments.best_known) if path}
    for flag in ("csv", "report"):
        path = getattr(arguments, flag)
        if path and path.is_dir():
            raise InputError(f"{path}: --{flag} must be a file, but this is a folder")
        if path and path.resolve() in inputs:
            raise InputError(f"{path}: --{flag} would overwrite this input")
        if path and path.is_file() and _lies_in(path, inputs):
            is_earlier_output = is_results_table(path) if flag == "csv" else path.suffix.lower() == ".html"
            if not is_earlier_output:
                raise InputError(f"{path}: --{flag} would overwrite this file of an input folder")


def _lies_in(file: Path, folders: set[Path]) -> bool:
    """Whether the file, or what it links to, is in or below one of these resolved folders."""
    return not folders.isdisjoint([*file.resolve().parents, *(file.parent.resolve() / file.name).parents])
