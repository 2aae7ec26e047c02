import pytest
import torch

from rl4co_like.envs import ImprovementEnvBase, TSPEnv


def test_a_successor_list_names_each_nodes_next():
    assert ImprovementEnvBase.to_successors(torch.tensor([[2, 0, 3, 1]])).tolist() == [[3, 2, 0, 1]]
    state = {"rec_current": torch.tensor([3, 2, 0, 1]), "rec_best": torch.tensor([1, 2, 3, 0])}
    assert ImprovementEnvBase.get_current_solution(state).tolist() == [0, 3, 1, 2]
    assert ImprovementEnvBase.get_best_solution(state).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("size", [1, 2, 7, 16])
def test_tours_and_their_lengths_survive_the_conversion(size):
    env = TSPEnv(generator_params={"num_loc": size}, seed=0)
    instances = env.generate([2, 3])
    order = torch.rand(2, 3, size, generator=torch.Generator().manual_seed(0))
    tours = order.index_fill(-1, torch.tensor(0), -1).argsort(-1)
    rec = ImprovementEnvBase.to_successors(tours)
    assert torch.equal(ImprovementEnvBase.to_tours(rec), tours)
    torch.testing.assert_close(
        ImprovementEnvBase.get_costs(instances["locs"], rec), -env.get_reward(instances, tours)
    )
