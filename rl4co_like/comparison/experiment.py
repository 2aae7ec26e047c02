"""Measure every group of runs and every baseline on every dataset."""

import sys
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from statistics import fmean

import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.comparison.baselines import Baseline, play
from rl4co_like.comparison.decodings import Decoding, load_instances, mean_gap
from rl4co_like.comparison.groups import Group, Sources, as_list, group_runs
from rl4co_like.comparison.journal import Journal, Measurement, digest_code, digest_file, digest_tensors
from rl4co_like.comparison.progress import Advance, showing_progress
from rl4co_like.comparison.results import NO_CURVES, PICTURES, TABLES, Comparison, require_output
from rl4co_like.comparison.runs import Run
from rl4co_like.comparison.statistics import Row, mark_best, summarize
from rl4co_like.envs import ImprovementEnvBase, RL4COEnvBase, get_env
from rl4co_like.errors import InputError
from rl4co_like.files import PathLike
from rl4co_like.models.policies.evaluation import cost_of, refuse_ignored_keys
from rl4co_like.problems.fields import printable
from rl4co_like.sets.download import cache_folder

_Measure = Callable[[Advance], Measurement]


@dataclass
class _Cell:
    """A row that is still to be measured, once for each seed."""

    method: str
    dataset: str
    instances: TensorDict
    seeds: list[_Measure]
    decode: str | None = None


def compare(
    data: Sources,
    problem: str,
    policies: Sources | Mapping[str, Sources] = (),
    *,
    baselines: str | Sequence[str] = (),
    decodings: str | Decoding | Sequence[str | Decoding] = (),
    out: Sources = (),
    plot: PathLike | None = None,
    force: bool = False,
    search_seconds: float = 0.1,
    workers: int | None = None,
    memory: int = 512,
    device: str = "cpu",
    seed: int = 0,
    imports: str | Sequence[str] = (),
    progress: bool = True,
) -> Comparison:
    """What `rl4co-like compare` does, with its flags as arguments.

    `policies` are runs, sweeps, files of weights and shipped names, or a mapping from your names to those.
    `baselines` are among `random`, `rule` and `search`. All input is checked before anything is measured.
    After an interruption, the same call goes on where it was.
    """
    outputs = [(path, tuple(TABLES)) for path in as_list(out)] + ([] if plot is None else [(plot, PICTURES)])
    for path, suffixes in outputs:
        require_output(path, suffixes, force)
    for name in (imports := [imports] if isinstance(imports, str) else imports):
        import_module(name)
    names = list(dict.fromkeys([baselines] if isinstance(baselines, str) else baselines))
    given = [decodings] if isinstance(decodings, str | Decoding) else decodings or [Decoding()]
    methods = list(dict.fromkeys(Decoding.parse(each) if isinstance(each, str) else each for each in given))
    groups = group_runs(policies, taken=names)
    if not (groups or names) or not as_list(data):
        raise InputError("compare needs a dataset, and a --policy or a --baseline")
    curves = {group.name: own for group in groups if (own := [run.curve for run in group.runs if run.curve])}
    if plot is not None and not curves:
        raise InputError(NO_CURVES)

    with torch.random.fork_rng(devices=[]):
        plan = _Plan(get_env(problem, seed=seed), groups, imports, device, seed, memory)
        solvers = [Baseline(name, plan.env, seed, search_seconds, workers) for name in names]
        datasets = dict.fromkeys(map(str, as_list(data)))
        cells = [cell for path in datasets for cell in plan.cells(path, solvers, methods)]
        rows = _measure(cells, plan.env, progress)
    for dataset in datasets:
        mark_best([row for row in rows if row.dataset == dataset], plan.env.maximise)
    comparison = Comparison(rows, curves, plan.env.maximise)
    for path, _ in outputs:
        comparison.write(path, force)
    plan.journal.clear()
    return comparison


class _Plan:
    """Loads every run, and tries each method on a few instances, so that a fault shows at once."""

    def __init__(
        self,
        default: RL4COEnvBase,
        groups: Sequence[Group],
        imports: Sequence[str],
        device: str,
        seed: int,
        memory: int,
    ) -> None:
        self.default, self.groups, self.device, self.seed, self.memory = default, groups, device, seed, memory
        self.loaded = {run: run.load(default, imports, device) for group in groups for run in group.runs}
        # Of the loaded tensors too, as a run that is still training may have replaced its file since.
        self.digests = {
            run: [
                digest_tensors(policy.state_dict()),
                digest_file(run.weights),
                run.config,
                digest_code(policy, env),
            ]
            for run, (policy, env) in self.loaded.items()
        }
        self.env = next((env for _, env in self.loaded.values()), default)
        """The baselines play by the rules that the first policy was trained on."""
        self.journal, self.code = Journal(cache_folder() / "unfinished"), digest_code(imports=imports)

    def cells(self, path: str, baselines: Sequence[Baseline], decodings: Sequence[Decoding]) -> list[_Cell]:
        instances, cells = load_instances(self.default, path), []
        digest = digest_tensors(instances)
        for env in [self.loaded[group.runs[0]][1] for group in self.groups] or [self.env]:
            if unknown := refuse_ignored_keys(env, instances, path):
                message = f"{path} holds {', '.join(unknown)}, which generated {env.name} instances lack"
                warnings.warn(message, stacklevel=4)
        self._require_one_objective(instances[:4])
        for baseline in baselines:
            baseline.warm_up(instances)
            measure = partial(baseline.measure, instances, self.journal, code=self.code)
            cells.append(_Cell(baseline.name, path, instances, [measure]))
        for group in self.groups:
            policy, env = self.loaded[group.runs[0]]
            for decoding in decodings:
                at_once = decoding.instances_at_once(env, instances, self.memory, path)
                decoding.warm_up(policy, env, instances, memory=self.memory, at_once=at_once)
                name = group.name if len(decodings) == 1 else f"{group.name} ({decoding})"
                seeds: list[_Measure] = [
                    partial(self._decode, run, decoding, instances, digest, at_once) for run in group.runs
                ]
                cells.append(_Cell(name, path, instances, seeds, str(decoding)))
        return cells

    def _require_one_objective(self, instances: TensorDict) -> None:
        """An env's arguments may change its objective, and then the costs are of different things."""
        if len(self.groups) < 2 or isinstance(self.env, ImprovementEnvBase):
            return
        first: Tensor | None = None
        for group in self.groups:
            env = self.loaded[group.runs[0]][1]
            env.set_seed(self.seed)
            state, actions = play(env, env.reset(instances), env.rand_action)
            reward = env.get_reward(state, actions)
            if first is None:
                first, first_actions = reward, actions
            elif actions.equal(first_actions) and not reward.allclose(first, rtol=1e-4):
                raise InputError(
                    f"{self.groups[0].name} and {group.name} were trained on different objectives, "
                    "so their costs do not compare"
                )

    def _decode(
        self, run: Run, decoding: Decoding, instances: TensorDict, digest: str, at_once: int, advance: Advance
    ) -> Measurement:
        """Stored only once whole, since samples depend on all that was drawn before them."""
        policy, env = self.loaded[run]
        key: list[object] = [self.digests[run], digest, env.name, str(decoding), self.code]
        done = self.journal.read(key := [*key, self.seed, self.memory, self.device])
        if len(done.rewards) != len(instances):
            rewards: list[Tensor] = []
            started, limits = time.perf_counter(), {"memory": self.memory, "at_once": at_once}
            decoding.run(
                policy, env, instances, seed=self.seed, progress=advance, finished=rewards.append, **limits
            )
            done = Measurement(torch.cat(rewards).tolist(), time.perf_counter() - started)
            self.journal.write(key, done)
        return done


def _measure(cells: Sequence[_Cell], env: RL4COEnvBase, progress: bool) -> list[Row]:
    rows = []
    for number, cell in enumerate(cells, 1):
        label = f"[{number}/{len(cells)}] {cell.method} on {cell.dataset}"
        with showing_progress(label, len(cell.seeds) * len(cell.instances), progress) as advance:
            results = [measure(advance) for measure in cell.seeds]
        rewards = torch.tensor([each.rewards for each in results], dtype=torch.float64)
        if not rewards.isfinite().all():
            raise FloatingPointError(f"{cell.method} has a cost on {cell.dataset} that is not finite")
        seconds = fmean(each.seconds for each in results)
        row = summarize(cell.method, cell.dataset, cost_of(env, rewards).numpy(), seconds, decode=cell.decode)
        try:
            gaps = [gap for each in rewards if (gap := mean_gap(env, each, cell.instances)) is not None]
            row.gap = fmean(gaps) if gaps else None
        except InputError as error:
            warnings.warn(f"no gap for {cell.method} on {cell.dataset}, since {error}", stacklevel=3)
        if progress:
            print(printable(f"{label}: {row.mean_cost:.4f}"), file=sys.stderr)
        rows.append(row)
    return rows
