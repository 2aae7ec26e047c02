"""The refusals that all policies and their searches share."""

from tensordict import TensorDict
from torch import Tensor

from rl4co_like.errors import InputError


def require_instances(instances: TensorDict) -> None:
    if instances.batch_dims != 1 or len(instances) == 0:
        raise InputError(f"instances need one batch dimension, not {list(instances.batch_size)}")


def require_reset_state(td: TensorDict, *keys: str) -> None:
    """`keys` are entries that a reset state has, and bare instances lack."""
    if td.batch_dims != 1 or len(td) == 0 or any(key not in td for key in keys):
        raise InputError("a policy takes a reset state with one batch dimension: use env.reset(instances)")


def require_step_left(taken: int, max_steps: int) -> None:
    if taken >= max_steps:
        raise InputError(f"an episode is not done after max_steps={max_steps} steps")


def refuse_nan(log_probabilities: Tensor) -> None:
    if log_probabilities.isnan().any():
        raise FloatingPointError("the policy's probabilities are NaN: check its weights and the instances")
