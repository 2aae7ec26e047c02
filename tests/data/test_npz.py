import numpy as np
import pytest
import torch

from rl4co_like.data.npz import read_npz, write_npz
from rl4co_like.errors import InputError, MissingFileError

ENTRIES = {"a": torch.arange(60.0).reshape(2, 30), "file": torch.tensor([True, False]), "c": torch.arange(2)}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "set.npz"


@pytest.mark.parametrize("compress", [False, True])
def test_numpy_sees_the_arrays_and_nothing_else(path, compress):
    write_npz(ENTRIES, path, compress)
    torch.testing.assert_close(dict(read_npz(path)), ENTRIES)
    with np.load(path) as file:
        assert list(file) == list(ENTRIES)


def test_other_byte_and_axis_orders_load(path):
    np.savez(path, a=np.asfortranarray(np.arange(6).reshape(2, 3).astype(">f4")))
    assert read_npz(path)["a"].tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"a": np.uint64([2**63])}, "too large for int64"),
        ({"a": np.zeros((10**12, 0))}, "no nodes"),
        ({"a": ["text"]}, "only plain numbers"),
        ({"a": [1], "b": [1, 2]}, "disagree on the number of instances: 'a' has 1, 'b' has 2"),
        ({"a": 3}, "single number"),
        ({"a": []}, "no instances"),
        ({}, "no instances"),
    ],
)
def test_bad_contents(path, entries, message):
    np.savez(path, **entries)
    with pytest.raises(InputError, match=rf"set\.npz: .*{message}"):
        read_npz(path)


@pytest.mark.parametrize("compress", [False, True])
def test_a_truncated_file_gives_one_line(path, compress):
    write_npz(ENTRIES, path, compress)
    content = path.read_bytes()
    for length in range(0, len(content) - 30, 17):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"^.*set\.npz: .*truncated.*$"):
            read_npz(path)


def test_a_missing_file_and_a_folder(path):
    with pytest.raises(MissingFileError, match="no such file"):
        read_npz(path)
    with pytest.raises(InputError, match="cannot read"):
        read_npz(path.parent)
