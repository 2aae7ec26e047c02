"""Programs are written against the public interface, so it changes only on purpose."""

import re
import runpy
from difflib import unified_diff
from importlib import import_module
from pathlib import Path

DESCRIBE = runpy.run_path(str(Path(__file__).with_name("describe.py")))


def test_it_is_as_the_snapshot_says():
    stored, present = DESCRIBE["SNAPSHOT"].read_text().splitlines(), DESCRIBE["interface"]()
    changes = "\n".join(unified_diff(stored, present, "snapshot", "code", lineterm="", n=0))
    assert not changes, f"{changes}\nIf no program can break, run: python tests/interface/describe.py"


def test_the_manual_imports_only_public_names():
    text = DESCRIBE["manual"]()
    imports = re.findall(r"^ *from (rl4co_like\S*) import (\([^)]*\)|.*)", text, re.MULTILINE)
    used = {
        f"{module}.{name}" for module, names in imports for name in re.findall(r"\w+", names.split("#")[0])
    }
    modules = map(import_module, DESCRIBE["public_modules"]())
    assert "rl4co_like.envs.CVRPEnv" in used
    assert used - {f"{module.__name__}.{name}" for module in modules for name in module.__all__} == set()
