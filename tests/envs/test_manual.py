import re
from pathlib import Path

from rl4co_like.envs import get_env

PAGE = Path(__file__).parents[2] / "docs" / "envs.md"


def test_the_samples_in_the_manual_run(capsys):
    for sample in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL):
        exec(sample, {"__name__": "manual"})
    assert "tensor([-" in capsys.readouterr().out
    assert get_env("pick_three").features.node_keys == ["prize"]
