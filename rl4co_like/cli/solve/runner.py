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
from rl4co_like.sets import DownloadError, Member
from rl4co_like.sets.download import is_intact
from rl4co_like.sets.names import members_named
from rl4co_like.solving import Solver, read_instances
from rl4co_like.solving.inputs import list_instance_files
from rl4co_like.solving.published_fleet import solve_with_published_fleet
from rl4co_like.solving.report import make_picture, write_report
from rl4co_like.solving.result import describe_cost
from rl4co_like.solving.summary import Record, make_record, write_csv

_INFEASIBLE, _BAD_INPUT, _INTERRUPTED = 1, 2, 130
Source = Path | Member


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
        self.has_collection = False

    def execute(self) -> int:
        """Solve everything, write what there is even after Ctrl-C, and return the exit status."""
        with printing_warnings():
            files: list[Source] = []
            for word in self.arguments.paths:
                with self._continue_on_error(Path(word)):
                    members = members_named(word)
                    files += members or list_instance_files(Path(word), **self.options)
                    self.has_collection |= len(members) > 1 or Path(word).is_dir()
            self._plan_outputs(files)
            if self.solver.policies:
                self.solver.policies.given()
            try:
                self._solve_all(self._fetch_all(files))
            except KeyboardInterrupt:
                self.status = _INTERRUPTED
            self._finish()
        return self.status

    def _plan_outputs(self, files: list[Source]) -> None:
        arguments = self.arguments
        instances = [file.path if isinstance(file, Member) else split_selector(file)[0] for file in files]
        others = [Path(path) for path in (arguments.best_known, arguments.policy) if path]
        others += [
            file for path in others for kind in ("*.safetensors", "*.ckpt") for file in path.glob(kind)
        ]
        self.outputs = Outputs(instances, others, arguments.out, arguments.plot, arguments.force)
        by_default = self.has_collection and (arguments.out or not arguments.json)
        self.table = arguments.csv or (self.outputs.default_table() if by_default else None)
        for path, mark in ((self.table, TABLE_MARK), (arguments.report, REPORT_MARK)):
            if path:
                self.outputs.require_free(path, mark)
        if self.table and arguments.report and self.table.resolve() == arguments.report.resolve():
            raise InputError(f"{self.table}: --csv and --report need different files")

    def _fetch_all(self, files: list[Source]) -> list[Source]:
        """Download before any search, and return what can be read. Each fault is reported once."""
        members = [file for file in files if isinstance(file, Member)]
        missing = [member for member in members if not is_intact(member.path, member.sha256)]
        failed: list[Member] = []
        with progress_bar(self.arguments.json) as progress:
            for index, member in enumerate(progress.track(missing, description="Fetching")):
                try:
                    if member not in failed:
                        member.fetch()
                except DownloadError as error:
                    rest = (each for each in missing[index:] if each not in failed)
                    lost = [each for each in rest if error.affects_all or each.sha256 == member.sha256]
                    failed += lost
                    self.rows += [{"file": str(each), "error": f"{each}: {error}"} for each in lost]
                    subject = f"{member} and {len(lost) - 1} more" if len(lost) > 1 else member
                    self._fail(f"{subject}: {error}", _BAD_INPUT)
        return [file for file in files if file not in failed]

    def _solve_all(self, files: list[Source]) -> None:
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
                    progress.update(task, description=f"Solving {printable(instance.name)}", total=total)
                    is_interrupted = False
                    with self._continue_on_error(file):
                        is_interrupted = self._solve(file, instance)
                    if is_interrupted and total > 1:
                        raise KeyboardInterrupt
                    progress.advance(task)

    def _solve(self, file: Source, instance: Instance) -> bool:
        """Solve one instance and keep its result. Return whether the search was interrupted."""
        path, best_known = self.outputs.reserve(instance), getattr(instance, "reference_cost", None)
        if isinstance(file, Member) and self.solver.time_limit > 0:
            result = solve_with_published_fleet(self.solver.solve, instance)
        else:
            result = self.solver.solve(instance)
        if result.feasible:
            with self._continue_on_error(file):
                if (better := self.outputs.save(path, result)) is not None:
                    kept = describe_cost(instance, better)
                    print_message(f"note: kept {path}, which is better ({kept}); --force overwrites it")
        else:
            hint = "a longer --time-limit" if self.arguments.time_limit else "a --time-limit above 0"
            self._fail(f"{file}: no feasible solution: {result.violation}; try {hint}", _INFEASIBLE)
        if self.best_known or isinstance(file, Member):
            with self._continue_on_error(file):
                best_known = self._look_up(file, instance, result.cost if result.feasible else None)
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

    def _look_up(self, file: Source, instance: Instance, cost: float | None) -> float | None:
        """The value in the user's table, or else in the catalogue."""
        value, path = None, file.path if isinstance(file, Member) else file
        if self.best_known:
            value = self.best_known.lookup(path, instance, cost=cost, **self.options)
        if value is None and isinstance(file, Member):
            value = file.lookup(instance, cost=cost, **self.options)
        return value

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
            named = set(map(Path, arguments.paths))
            for record in records:
                if record["feasible"] and "routes" in record and Path(record["file"]) in named:
                    print_routes(record["name"], record["routes"])
            for name in names:
                print(f"Wrote {printable(str(name))}")
        if self.status == _INTERRUPTED:
            print_message(f"interrupted; instances done: {len(records)}")

    @contextmanager
    def _continue_on_error(self, file: Source) -> Iterator[None]:
        """Report an error in the block as this file's, and go on."""
        try:
            yield
        except BrokenPipeError:
            raise  # Nobody reads the output any more, which is no fault of this file.
        except Exception as error:
            message = _describe(error)
            # An error about the policy does not say which of several files it stopped.
            if not message.startswith(str(split_selector(str(file))[0])):
                message = f"{file}: {message}"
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
