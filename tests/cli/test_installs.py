"""What pip installs from a wheel or a git URL works with no checkout in sight."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from rl4co_like.envs import CVRPEnv
from rl4co_like.pretrained import shipped_weights

ROOT = Path(__file__).parents[2]
NOT_COMMITTED = shutil.ignore_patterns(
    ".git", *(line.strip("/") for line in (ROOT / ".gitignore").read_text().split())
)


def output(*words, folder):
    variables = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTHONP", "GIT_"))
    }
    result = subprocess.run(words, cwd=folder, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(source):
    output(sys.executable, "-m", "build", "--no-isolation", folder=source)  # By way of the sdist.
    return next(source.glob("dist/*.whl"))


def git_url(source):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], [*author, "commit", "--message", "Everything"]):
        output("git", *words, folder=source)
    return f"git+{source.as_uri()}"


def install(requirement, folder):
    """A new venv, which borrows the dependencies and the compiled kernels, but not the editable package."""
    venv.create(folder)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed"]
    output(folder / "bin/python", "-m", "pip", "install", *options, requirement, folder=folder)
    for compiled in ROOT.glob("rl4co_like/**/__pycache__/*.nbc"):
        shutil.copy(compiled, site / compiled.relative_to(ROOT))
    return site


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_install_trains_solves_and_compares_outside_the_checkout(package, tmp_path):
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=NOT_COMMITTED)
    site = install(package(source), tmp_path / "venv")
    shutil.move(source / "data/examples/deliveries41.vrp", tmp_path)
    shutil.rmtree(source)

    def command(words):
        return output(tmp_path / "venv/bin/rl4co-like", *words.split(), folder=tmp_path)

    where = "import rl4co_like.cli.train as train; print(train.config_folder())"
    assert str(site) in output(tmp_path / "venv/bin/python", "-c", where, folder=tmp_path)
    assert {path.stem for path in site.glob("rl4co_like/pretrained/*.safetensors")} == set(shipped_weights())
    assert {"routing/pomo", "cvrplib-x"} <= set(command("list").split())
    if package is git_url:
        return  # Its files are the wheel's.

    command("train env=cvrp trainer.max_steps=2 model.val_data_size=2 output_dir=run")
    own = json.loads(command("solve deliveries41.vrp --policy run --time-limit 0 --json"))
    shipped = json.loads(command("solve deliveries41.vrp --time-limit 0.1 --json"))
    assert own["feasible"] and shipped["feasible"] and shipped["start"] == "policy cvrp"
    assert shipped["cost"] <= shipped["policy_cost"] < own["cost"]
    CVRPEnv.save_data(CVRPEnv().generate(4, seed=0), tmp_path / "d.npz")
    rows = command("compare d.npz --problem cvrp --policy run cvrp --plot curves.png --json").splitlines()
    assert [json.loads(row)["best"] for row in rows] == [False, True] and (tmp_path / "curves.png").exists()
