"""What a resumed run may not change."""

from typing import Any

from rl4co_like.data.archives import naming_faults
from rl4co_like.errors import InputError
from rl4co_like.models import RL4COLitModule
from rl4co_like.models.policies.weights import HEADER_KEY

_FIXED_ARGUMENTS = (
    "optimizer",
    "optimizer_kwargs",
    "actor_optimizer_kwargs",
    "critic_optimizer_kwargs",
    "lr_scheduler",
)
"""The optimiser's state is restored whole, which would undo a change to these."""


def require_fit(model: RL4COLitModule, checkpoint: dict[str, Any], path: str, is_resumed: bool) -> None:
    """Raise unless `model` can go on from the checkpoint, or else be tested with its weights."""
    with naming_faults(path, "the checkpoint is damaged"):
        model.require_same_problem(checkpoint[HEADER_KEY], is_resumed)
        ours, theirs = (
            {(name, value.shape) for name, value in state.items()}
            for state in (model.state_dict(), checkpoint["state_dict"])
        )
        if different := sorted(name for name, _ in ours ^ theirs):
            raise InputError(f"the checkpoint is of another model: {different[0]} differs")
        if is_resumed and "optimizer_states" not in checkpoint:
            raise InputError("the checkpoint has no optimiser to go on with: pass it as init_weights")
        stored = checkpoint[HEADER_KEY]["arguments"]
        for name in _FIXED_ARGUMENTS:
            if name in stored and stored[name] != model.arguments.get(name):
                raise InputError(f"a resumed run keeps its model.{name}, {stored[name]}")
