"""One run of the `solve` command, over any number of files. No bad file stops the rest."""

import argparse
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rl4co_like.cli.flags import reading_options
from rl4co_like.cli.messages import print_message, printing_warnings
from rl4co_like.cli.solve.display import print_routes, print_table, progress_bar
from rl4co_like.cli.solve.outputs import REPORT_MARK, TABLE_MARK, Outputs
from rl4co_like.errors import InputError, InvalidSolutionError
from rl4co_like.formats import BestKnown, Instance, ReadOptions
from rl4co_like.formats.paths import split_selector
from rl4co_like.problems.fields import printable
from rl4co_like.solving import Solver, read_instances
from rl4co_like.solving.inputs import list_instance_files
from rl4co_like.solving.report import make_picture, write_report
from rl4co_like.solving.result import describe_cost
from rl4co_like.solving.summary import Record, make_record, write_csv

_INFEASIBLE, _BAD_INPUT, _INTERRUPTED = 1, 2, 130


class Run:
    """What is wrong for every file is raised once, before any time is spent."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments, self.options = arguments, reading_options(arguments)
        ReadOptions(Path(), **self.options)  # Checks the options.
        self.solver = Solver(
            policy=arguments.policy,
            use_policy=not arguments.no_policy,
            time_limit=arguments.time_limit,
            seed=arguments.seed,
        )
        self.best_known = BestKnown(arguments.best_known) if arguments.best_known else None
        self.rows: list[Record] = []
        self.failures: list[str] = []
        self.status = 0

    def execute(self) -> int:
        """Solve everything, write what there is even after Ctrl-C, and return the exit status."""
        with printing_warnings():
            files = []
            for path in self.arguments.paths:
                with self._continue_on_error(path):
                    files += list_instance_files(path, **self.options)
            self._plan_outputs(files)
            if self.solver.policies:
                self.solver.policies.given()
            try:
                self._solve_all(files)
            except KeyboardInterrupt:
                self.status = _INTERRUPTED
            self._finish()
        return self.status

    def _plan_outputs(self, files: list[Path]) -> None:
        arguments, instances = self.arguments, [split_selector(file)[0] for file in files]
        others = [Path(path) for path in (arguments.best_known, arguments.policy) if path]
        others += [
            file for path in others for kind in ("*.safetensors", "*.ckpt") for file in path.glob(kind)
        ]
        self.outputs = Outputs(instances, others, arguments.out, arguments.plot, arguments.force)
        by_default = any(path.is_dir() for path in arguments.paths) and (arguments.out or not arguments.json)
        self.table = arguments.csv or (self.outputs.default_table() if by_default else None)
        for path, mark in ((self.table, TABLE_MARK), (arguments.report, REPORT_MARK)):
            if path:
                self.outputs.require_free(path, mark)
        if self.table and arguments.report and self.table.resolve() == arguments.report.resolve():
            raise InputError(f"{self.table}: --csv and --report need different files")

    def _solve_all(self, files: list[Path]) -> None:
        total = len(files)
        with progress_bar(self.arguments.json) as progress:
            task = progress.add_task("", total=total)
            for file in files:
                instances = []
                with self._continue_on_error(file):
                    instances = read_instances(file, **self.options)
                total += len(instances) - 1
                self.solver.is_one_off = total == 1
                for instance in instances:
                    progress.update(task, description=printable(instance.name), total=total)
                    is_interrupted = False
                    with self._continue_on_error(file):
                        is_interrupted = self._solve(file, instance)
                    if is_interrupted and total > 1:
                        raise KeyboardInterrupt
                    progress.advance(task)

    def _solve(self, file: Path, instance: Instance) -> bool:
        """Solve one instance and keep its result. Return whether the search was interrupted."""
        path, best_known = self.outputs.reserve(instance), getattr(instance, "reference_cost", None)
        result = self.solver.solve(instance)
        if result.feasible:
            with self._continue_on_error(file):
                if (better := self.outputs.save(path, result)) is not None:
                    kept = describe_cost(instance, better)
                    print_message(f"note: kept {path}, whose {kept} is better; --force overwrites it")
        else:
            hint = "a longer --time-limit" if self.arguments.time_limit else "a --time-limit above 0"
            self._fail(f"{file}: no feasible solution: {result.violation}; try {hint}", _INFEASIBLE)
        if self.best_known:
            with self._continue_on_error(file):
                cost = result.cost if result.feasible else None
                best_known = self.best_known.lookup(file, instance, cost=cost, **self.options)
        record = make_record(result, best_known)
        row = record | {"file": str(file), "solution": None}
        row |= {"maximise": instance.maximise, "conventions": instance.conventions()}
        if getattr(instance, "vehicles_first", False):
            row["num_routes"] = sum(len(route) > 0 for route in result.solution)
        self.rows.append(row)
        if self.arguments.json:
            print(json.dumps(record), flush=True)
        if self.arguments.report:
            with self._continue_on_error(file):
                row["picture"] = make_picture(result)
        return result.interrupted

    def _finish(self) -> None:
        arguments, records = self.arguments, [row for row in self.rows if "error" not in row]
        names: list[Path | str] = list(self.outputs.written)
        if len(names) > 4:
            names = [f"{len(names)} files to {self.outputs.folder}"]
        if self.table and (records or arguments.csv):
            with self._continue_on_error(self.table):
                self.outputs.require_free(self.table, TABLE_MARK)
                write_csv(self.table, self.rows)
                names.append(self.table)
        if arguments.report:
            with self._continue_on_error(arguments.report):
                self.outputs.require_free(arguments.report, REPORT_MARK)
                remark = f"Search: {arguments.time_limit:g} s for each instance. Seed: {arguments.seed}."
                remark += " The run was interrupted." * (self.status == _INTERRUPTED)
                write_report(arguments.report, records, self.failures, remark)
                names.append(arguments.report)
        if not arguments.json:
            if records:
                print_table(records)
            for record in records:
                if record["feasible"] and "routes" in record and Path(record["file"]) in arguments.paths:
                    print_routes(record["name"], record["routes"])
            for name in names:
                print(f"Wrote {printable(str(name))}")
        if self.status == _INTERRUPTED:
            print_message(f"interrupted; instances done: {len(records)}")

    @contextmanager
    def _continue_on_error(self, file: Path) -> Iterator[None]:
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
        print_message(f"error: {message}")
        self.failures.append(message)
        self.status = max(self.status, status)


def _describe(error: Exception) -> str:
    if isinstance(error, InputError | InvalidSolutionError | FloatingPointError | MemoryError):
        return str(error) or "out of memory"
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}".removesuffix(": ")
