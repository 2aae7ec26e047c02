import pytest
import torch
from tensordict import TensorDict
from torch.utils.data import ConcatDataset, DataLoader

from rl4co_like.data import TensorDictDataset
from rl4co_like.errors import InputError


@pytest.fixture
def dataset():
    return TensorDictDataset(TensorDict({"x": torch.arange(5)}, [5]))


def values(batches):
    return [batch["x"].tolist() for batch in batches]


def test_indexing(dataset):
    indices = [3, slice(1, 3), [4, 0], [0, 2, 1, 3], [-1, 0], torch.tensor([2, 2])]
    assert values(dataset[index] for index in indices) == [3, [1, 2], [4, 0], [0, 2, 1, 3], [4, 0], [2, 2]]
    with pytest.raises(IndexError):
        dataset[[4, 5]]


def test_loaders_give_views_and_leave_the_rng_alone(dataset):
    before = torch.get_rng_state()
    own = list(dataset.loader(2))
    assert torch.get_rng_state().equal(before)
    assert len(dataset.loader(2)) == 3
    for batches in (own, list(DataLoader(dataset, 2, collate_fn=dataset.collate_fn))):
        assert values(batches) == [[0, 1], [2, 3], [4]]
        assert batches[1]["x"].data_ptr() == dataset.data["x"][2:].data_ptr()


def test_shuffling_gives_each_instance_once_in_a_new_order(dataset):
    torch.manual_seed(0)
    loader = dataset.loader(2, shuffle=True)
    first, second = (torch.cat(list(loader))["x"].tolist() for _ in range(2))
    assert first != second
    assert sorted(first) == sorted(second) == list(range(5))


def test_single_instances_are_stacked(dataset):
    loader = DataLoader(ConcatDataset([dataset, dataset]), 6, collate_fn=dataset.collate_fn)
    assert values(loader) == [[0, 1, 2, 3, 4, 0], [1, 2, 3, 4]]


def test_add_key_leaves_the_source_alone():
    source = TensorDict({"x": torch.arange(2)}, [2])
    dataset = TensorDictDataset(source).add_key("extra", torch.tensor([7, 8]))
    assert dataset[1]["extra"] == 8
    assert "extra" not in source
    with pytest.raises(InputError, match="there are 2 instances"):
        dataset.add_key("extra", torch.zeros(3))
