"""The code that users copy runs, the links lead somewhere, and the manual builds as a site."""

import json
import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from PIL import Image

import rl4co_like
from rl4co_like import envs, episodes, formats, models, problems, solving
from rl4co_like.envs.common.base import ENV_REGISTRY
from rl4co_like.envs.common.transforms import TRANSFORMS
from rl4co_like.formats.base import READERS
from rl4co_like.models.policies.base import POLICIES
from rl4co_like.models.training.module import ALGORITHMS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "rl4co_like/pretrained/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
SHIPPED_ENVS = [
    name for name in envs.env_names() if envs.get_env_class(name).__module__.startswith("rl4co_like.")
]
# Samples show the budgets that a user would want.
CHEAPER = {
    r"time_limit=[\d.]+": "time_limit=0.1",
    r'(?s)batch_size=64(.*)accelerator="cuda"': r'batch_size=2\1accelerator="cpu", fast_dev_run=True',
}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def cells_of(notebook, kind):
    cells = json.loads(notebook.read_text())["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == kind]


def samples_of(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs pieces of code in turn, in a checkout that has only the example files, and returns their names."""
    (tmp_path / "data").mkdir()
    (tmp_path / "data/examples").symlink_to(ROOT / "data/examples")

    def run(pieces, folder="."):
        (tmp_path / folder).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / folder)
        names = {"__name__": "manual"}
        for piece in pieces:
            exec(piece, names)
        return names

    yield run
    plt.close("all")
    # Classes register themselves, and other tests go through all that are registered.
    for registry in (ENV_REGISTRY, POLICIES, ALGORITHMS, READERS, TRANSFORMS):
        for name in [name for name, each in registry.items() if each.__module__ == "manual"]:
            del registry.entries[name]


@pytest.fixture
def notebook(run):
    return lambda name: run(cells_of(ROOT / f"notebooks/{name}.ipynb", "code"), "notebooks")


def test_notebook_quick_start(notebook):
    names = notebook("quick_start")
    assert names["policy_cost"] < 0.9 * names["rule_cost"] < 0.9 * names["random_cost"]
    assert names["result"].feasible


def test_notebook_solving_files(notebook):
    names = notebook("solving_files")
    result, results = names["result"], names["results"].values()
    assert result.start == "policy cvrp" and names["verdict"].cost == result.cost <= result.policy_cost
    assert names["overloaded"].cost < result.cost and "capacity" in names["overloaded"].violation
    assert {each.problem for each in results if each.feasible} == set(formats.PROBLEMS)


def test_notebook_new_problem(notebook):
    names = notebook("new_problem")
    assert 0.95 * names["optimum"] < names["policy_reward"] <= names["optimum"]
    assert names["rule_reward"] < names["sampled_reward"] <= names["optimum"]


def test_notebook_new_method(notebook):
    names = notebook("new_method")
    assert names["multistart_length"] < names["greedy_length"] < names["rule_length"]
    assert names["greedy_length"] < 0.7 * names["untrained_length"]
    assert names["trainer"].callback_metrics["train/reward_spread"] > 0


def test_notebook_comparing_runs(notebook, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", ["notebook"])
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    names = notebook("comparing_runs")
    random, rule, search, plain, polar = names["comparison"].rows
    assert [(row.method, row.seeds) for row in (plain, polar)] == [("polar=false", 3), ("polar=true", 3)]
    assert search.gap < rule.gap < random.gap and polar.gap < rule.gap and polar.std > 0
    assert f"{polar.mean_cost:.4f}" in (names["folder"] / "table.tex").read_text()
    assert all(line.get_ydata()[-1] < line.get_ydata()[0] for ax in names["figure"].axes for line in ax.lines)


def test_notebook_torchrl_and_episodes(notebook):
    names = notebook("torchrl_and_episodes")
    assert names["collected"].num_episodes == 128 and names["store"].num_episodes == 512
    assert names["returns"].allclose(names["objectives"])
    assert names["policy_length"] < 0.98 * names["rule_length"]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=name_of)
def test_every_notebook_has_a_test_and_no_outputs(path):
    assert f"test_notebook_{path.stem}" in globals()
    stored = json.loads(path.read_text())
    assert (stored["nbformat"], stored["nbformat_minor"]) == (4, 5)
    assert len({cell["id"] for cell in stored["cells"]}) == len(stored["cells"])
    for cell in stored["cells"]:
        rest = {key: value for key, value in cell.items() if key not in ("id", "metadata", "source")}
        assert rest in (
            {"cell_type": "markdown"},
            {"cell_type": "code", "execution_count": None, "outputs": []},
        )


@pytest.mark.parametrize("page", filter(samples_of, PAGES), ids=name_of)
def test_python_samples(page, run):
    samples = samples_of(page)
    for pattern, replacement in CHEAPER.items():
        samples = [re.sub(pattern, replacement, sample) for sample in samples]
    run(samples)


@pytest.mark.parametrize("page", PAGES + NOTEBOOKS, ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose_of(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose_of(path), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{target}#{anchor}"


def prose_of(page):
    text = "\n".join(cells_of(page, "markdown")) if page.suffix == ".ipynb" else page.read_text()
    return re.sub(r"```.*?```", "", text, flags=re.DOTALL)


def test_what_the_manual_calls_absent_is():
    section = (ROOT / "docs/from-rl4co.md").read_text().partition("## What is absent")[2]
    absent = {name for row in section.splitlines()[3:] for name in re.findall(r"`(\w+)`", row.split("|")[1])}
    assert "DPPEnv" in absent and not absent & {*envs.__all__, *models.__all__}


def test_the_gallery_shows_every_env():
    with Image.open(ROOT / "docs/gallery.png") as picture:
        assert sorted(picture.text["envs"].split()) == SHIPPED_ENVS, "run docs/tools/gallery.py"
    assert (ROOT / "docs/gallery.png").stat().st_size < 300_000


def test_the_site_builds_with_every_public_name_and_needs_no_other_host(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

    reference = "".join(page.read_text() for page in tmp_path.glob("reference/*.html"))
    documented = re.findall(r'id="rl4co_like[\w.]*\.(\w+)"', reference)
    for module in (rl4co_like, envs, episodes, formats, models, problems, solving):
        assert [name for name in module.__all__ if name not in documented] == []
    assert 'href="repository/rl4co_like/pretrained/' in (tmp_path / "policies.html").read_text()
    for page in tmp_path.rglob("*.html"):
        assert not re.search(r'<(script|link|img)[^>]*(src|href)="(https?:)?//', page.read_text()), page
