"""The results of a run as records, as the cells of a table, and as a CSV file."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from rl4co_like.files import PathLike
from rl4co_like.formats import percent_gap
from rl4co_like.formats.tables import write_table
from rl4co_like.problems.fields import printable
from rl4co_like.solving.result import Result, format_cost

Record = dict[str, Any]
"""The keys of `solve --json`, or a `file` and its `error`. A row adds what the table needs."""

TEXT_COLUMNS = ("Instance", "Problem", "Rounding")
_LEADING_KEYS = ("name", "problem", "size", "feasible", "cost", "policy_cost", "start")
_VIOLATION_KEYS = ("violation", "start_violation")
_GAP_KEYS = ("best_known", "gap", "policy_gap")
_CSV_KEYS = (*_LEADING_KEYS, *_GAP_KEYS, "seconds", "file", *_VIOLATION_KEYS, "error")


def make_record(result: Result, best_known: float | None = None) -> Record:
    """What `solve --json` prints. A key that has no value is left out."""
    record = {key: getattr(result, key) for key in (*_LEADING_KEYS, *_VIOLATION_KEYS)}
    record |= result.instance.conventions() | {"seconds": round(result.seconds, 3)}
    if best_known is not None:
        record["best_known"], maximise = best_known, result.instance.maximise
        if result.feasible:
            record["gap"] = percent_gap(result.cost, best_known, maximise=maximise)
        if result.start_violation is None:
            record["policy_gap"] = percent_gap(result.policy_cost, best_known, maximise=maximise)
    record |= {"interrupted": result.interrupted or None, "order": result.order}
    record |= result.instance.solution_fields(result.solution) | {"routes": result.routes}
    return {key: value for key, value in record.items() if value is not None}


def table_columns(records: Sequence[Record]) -> dict[str, list[str]]:
    """The cells under each title, without the columns that would be empty."""

    def gaps(key: str) -> list[str]:
        return [f"{record[key]:.2f}%" if key in record else "" for record in records]

    columns = {
        "Instance": [printable(record["name"]) for record in records],
        "Problem": [record["problem"] for record in records],
        "Size": [str(record["size"]) for record in records],
        "Policy cost": [_marks(record) + format_cost(record["policy_cost"]) for record in records],
        "Final cost": [format_cost(record["cost"]) for record in records],
        "Routes": [str(record.get("num_routes", "")) for record in records],
        "Best known": [format_cost(record.get("best_known")) for record in records],
        "Policy gap": gaps("policy_gap"),
        "Final gap": gaps("gap"),
        "Feasible": ["yes" if record["feasible"] else "NO" for record in records],
        **{key.capitalize(): [record.get(key, "") for record in records] for key in _conventions(records)},
        "Seconds": [f"{record['seconds']:.1f}" for record in records],
    }
    return {title: cells for title, cells in columns.items() if any(cells)}


def table_notes(records: Sequence[Record]) -> list[str]:
    """What the table's marks mean, and the mean gaps."""
    by_rule = [record for record in records if "*" in _marks(record)]
    rules = {f"{record['start'].removeprefix('rule ')} ({record['problem']})" for record in by_rule}
    notes = [f"* Started from a rule, not a policy: {', '.join(sorted(rules))}."] if rules else []
    if any("start_violation" in record for record in records):
        notes.append("! The start was not feasible.")
    if maximised := sorted({record["problem"] for record in records if record["maximise"]}):
        notes.append(f"For {', '.join(maximised)} the cost is a score, and larger is better.")
    if any("num_routes" in record for record in records):
        notes.append("Where routes are counted, fewer routes come before a lower cost.")
    for key, title in (("policy_gap", "Mean gap before the search"), ("gap", "Mean gap")):
        if len(gaps := [record[key] for record in records if key in record]) > 1:
            notes.append(f"{title} {fmean(gaps):.2f}% over {len(gaps)} instances")
    return notes


def write_csv(path: PathLike, records: Sequence[Record]) -> None:
    """A row for each record. Text is quoted, and no spreadsheet takes it for a formula."""
    keys = [*_CSV_KEYS, *_conventions(records)]
    write_table(path, [keys, *([record.get(key, "") for key in keys] for record in records)])


def _conventions(records: Sequence[Record]) -> list[str]:
    return sorted({key for record in records for key in record.get("conventions", ())})


def _marks(record: Record) -> str:
    return "!" * ("start_violation" in record) + "*" * record["start"].startswith("rule ")
