from pathlib import Path

import pytest

from rl4co_like.errors import InputError
from rl4co_like.formats import read_instance

EXAMPLE = Path(__file__).parents[2] / "data/examples/renovation12.sm"


def test_a_title_at_the_end_of_a_row_is_refused(tmp_path):
    head = EXAMPLE.read_text().partition("RESOURCEAVAILABILITIES")[0]
    (path := tmp_path / "joined.sm").write_text(head + "1 1 0 0RESOURCEAVAILABILITIES:")
    with pytest.raises(InputError, match="RESOURCE AVAILABILITIES"):
        read_instance(path)
