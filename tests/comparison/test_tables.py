"""Names of groups, the paired test, and tables in which users' text stays text."""

import csv
import io
import re
import shutil
import subprocess
from html import unescape

import markdown
import numpy as np
import pytest
import yaml
from scipy.stats import ttest_rel

from rl4co_like.comparison import Comparison
from rl4co_like.comparison.groups import group_runs
from rl4co_like.comparison.runs import Validation
from rl4co_like.comparison.statistics import mark_best, paired_test, summarize
from rl4co_like.plots.curves import mean_curve

NAMES = ["=cmd|' /C calc'!A0", "[1] <b>a_b</b> *x* _y_ `z`", r"\input{x} 5% & $^$ #~ --", "_$x^$"]


def comparison(costs, names=NAMES, maximise=False):
    rows = [
        summarize(name, f"{names[1].replace('/', '')}.npz", np.array(each, float), 1, decode=decode)
        for name, each, decode in zip(names, costs, [None, *["greedy"] * 3], strict=False)
    ]
    mark_best(rows, maximise)
    return Comparison(rows, {name: [[Validation(1, 1.0, -2.0)]] for name in names}, maximise)


@pytest.fixture
def hostile():
    return comparison(np.random.default_rng(0).random((4, 2, 9)))


@pytest.mark.parametrize(
    ("models", "names"),
    [
        ([{"lr": 1, "seed": 1}, {"lr": 1.0, "seed": 2}, {"lr": 2}], ["lr=1", "lr=2"]),
        ([{"a": {"n": 1}, "b": {"n": 1}}, {"a": {"n": 2}, "b": {"n": 2}}], ["a.n=1 b.n=1", "a.n=2 b.n=2"]),
        ([{"x": True}, {}], ["x=true", "x=null"]),
        (
            [{"name": "am", "lr": 1, "p": 1}, {"name": "am", "lr": 2, "p": 1}, {"name": "pomo", "p": 2}],
            ["am lr=1", "am lr=2", "pomo"],
        ),
        ([dict.fromkeys("abcdef", value) for value in (1, 2)], ["a=1 ...", "a=2 ..."]),
        ([{"policy": {"_target_": name}} for name in ("a.B", "a.C")], ["policy=a.B", "policy=a.C"]),
    ],
)
def test_groups_are_named_by_what_differs(tmp_path, models, names):
    for index, model in enumerate(models, 9):
        (folder := tmp_path / str(index)).mkdir()
        config = {"model": model, "env": {}, "trainer": {}, "seed": index, "output_dir": str(folder)}
        config["callbacks"] = {"save": {"dirpath": f"{folder}/saved"}}
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        (folder / "last.ckpt").write_text(str(index))
    assert [group.name for group in group_runs(tmp_path)] == names


def test_with_one_seed_each_the_test_is_the_paired_t_test():
    first, second = np.random.default_rng(0).random((2, 1, 30))
    assert paired_test(first, second) == pytest.approx(ttest_rel(first[0], second[0]).pvalue)


def test_the_luck_of_seeds_is_seldom_significant_and_a_real_lead_mostly():
    random = np.random.default_rng(0)

    def share_significant(lead):
        seeds, instances = random.normal(size=(400, 2, 3, 1)), 100 * random.random((400, 1, 1, 200))
        costs = instances + seeds + random.normal(size=(400, 2, 3, 200))
        return np.mean([paired_test(first - lead, second) < 0.05 for first, second in costs])

    assert share_significant(0) < 0.07 and share_significant(5) > 0.9


@pytest.mark.parametrize("sign", [1, -1])
def test_the_best_and_the_best_policy_are_marked(sign):
    costs = sign * np.array([[[1, 2, 3.1]], [[2, 3, 4]], [[4, 5, 1]]])
    result = comparison(costs, ["search", "a", "b"], maximise=sign < 0)
    marks = [
        (row.best, row.significant, row.best_policy, row.significant_among_policies) for row in result.rows
    ]
    assert marks == [(True, False, False, False), (False, False, True, False), (False,) * 4]
    first, second = comparison(costs[:2], ["search", "a"], maximise=sign < 0).rows
    assert first.significant and second.p_value < 0.05
    assert [(row.best, row.significant) for row in comparison(costs[[0, 0]]).rows] == [(True, False)] * 2


def test_markdown_shows_names_as_written(hostile):
    page = markdown.markdown(hostile.to_markdown(), extensions=["tables"])
    cells = re.findall(r"<tr>\n<td>(.*)</td>", page)
    assert [unescape(cell) for cell in cells] == NAMES and "<" not in "".join(cells)


def test_csv_holds_no_formula_and_a_plot_no_math(hostile, tmp_path):
    hostile.write(tmp_path / "t.csv")
    methods = [row["method"] for row in csv.DictReader(io.StringIO((tmp_path / "t.csv").read_text()))]
    assert methods == [f"'{NAMES[0]}", *NAMES[1:]]
    for name in ("c.png", "c.pdf", "c.svg") * 2:
        hostile.write(tmp_path / name)
    assert [text.get_text() for text in hostile.plot().legends[0].texts] == [
        f"{name} (1 seed)" for name in NAMES
    ]


def test_latex_escapes_every_special_character(hostile):
    text = hostile.to_latex()
    assert r"\textbackslash{}input\{x\} 5\% \& \$\textasciicircum{}\$ \#\textasciitilde{} -{}-" in text
    assert "\n{[}1{]} " in text and text.isascii()


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="no pdflatex")
def test_latex_compiles(hostile, tmp_path):
    hostile.write(tmp_path / "table.tex")
    (tmp_path / "paper.tex").write_text(r"\documentclass{article}\begin{document}\input{table}\end{document}")
    result = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True
    )
    assert result.returncode == 0, result.stdout


def test_curves_are_averaged_where_all_seeds_have_values():
    x, mean, std = mean_curve([np.array([[0, 0], [4, 4]]), np.array([[1, 3], [2, 4], [6, 8]])])
    assert (x.tolist(), mean.tolist()) == ([1, 2, 4], [2, 3, 5]) and std == pytest.approx(2**0.5)
    x, mean, _ = mean_curve([np.array([[1, 2]]), np.array([[3, 4]])])
    assert (x.tolist(), mean.tolist()) == ([2], [3])
