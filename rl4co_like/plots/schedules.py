"""The Gantt chart of a shop's schedule, or of a job order."""

import numpy as np
from matplotlib.axes import Axes

from rl4co_like.plots.gantt import draw_due_dates, draw_schedule
from rl4co_like.problems import (
    JobShopInstance,
    SchedulingInstance,
    SequencingInstance,
    Solution,
    TardinessInstance,
)
from rl4co_like.problems.fields import is_list


def figure_size(instance: SchedulingInstance) -> tuple[float, float]:
    rows = instance.size / 2 if isinstance(instance, TardinessInstance) else instance.num_machines
    return 9, float(np.clip(1.5 + 0.4 * rows, 3, 8))


def draw(instance: SchedulingInstance, solution: Solution, ax: Axes) -> None:
    is_order = isinstance(instance, SequencingInstance) and not is_list(solution[0])
    schedule = instance.schedule(solution) if is_order else solution  # type: ignore[attr-defined]
    jobs = np.repeat(np.arange(instance.size), [len(job) for job in schedule])
    machines, starts = map(np.array, zip(*(operation for job in schedule for operation in job), strict=True))
    if isinstance(instance, TardinessInstance):
        draw_due_dates(starts, instance.durations, instance.due_dates, first_job=0, ax=ax, title=None)
        return
    if isinstance(instance, JobShopInstance):
        durations = instance.durations[np.arange(len(jobs)), machines]
    else:
        durations = instance.durations.ravel()
    draw_schedule(machines, starts, durations, jobs, instance.num_machines, ax=ax)
