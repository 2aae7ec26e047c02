"""Copies of instances under symmetries that change no cost."""

import math
from collections.abc import Callable, Sequence

import torch
from tensordict import TensorDict
from torch import Tensor

from rl4co_like.envs import RL4COEnvBase
from rl4co_like.errors import InputError, require_count, require_known

AUGMENTATIONS = ("dihedral8", "symmetric")
Augmentation = str | Callable[[Tensor, int], Tensor]


def augment(
    td: TensorDict,
    env: RL4COEnvBase,
    num_augment: int = 8,
    augment_fn: Augmentation = "dihedral8",
    first_aug_identity: bool = True,
    feats: Sequence[str] | None = None,
) -> TensorDict:
    """`num_augment` copies of `td [B]`, as `[A * B]` with copy a of instance b in row `a * B + b`.

    The entries `feats`, by default the env's coordinates, turn about the centre of the unit square.
    `dihedral8` takes up to eight symmetries of the square, and `symmetric` random rotations and reflections.
    A callable gets the repeated coordinates and `num_augment`.
    """
    require_augmentation(num_augment, augment_fn)
    if num_augment == 1:
        return td
    keys = feats or [key for key in env.features.coordinate_keys if key in td]
    if not keys:
        raise InputError(f"the {augment_fn} augmentation needs coordinates, and {env.name} has none")
    copies = td.expand(num_augment, len(td)).reshape(-1).copy()
    maps = (
        _square_symmetries(num_augment, len(td)) if augment_fn != "symmetric" else _random_turns(len(copies))
    )
    for key in keys:
        points = copies[key]
        if callable(augment_fn):
            moved = augment_fn(points, num_augment)
        else:
            # Not a matrix product, which autocast would round to half precision.
            centred = points.reshape(len(points), -1, 1, 2) - 0.5
            moved = ((centred * maps.to(points)[:, None]).sum(-1) + 0.5).view_as(points)
        copies[key] = torch.cat([td[key], moved[len(td) :]]) if first_aug_identity else moved
    return copies


def require_augmentation(num_augment: int, augment_fn: Augmentation) -> None:
    require_count("num_augment", num_augment)
    if not callable(augment_fn):
        require_known("augmentation", augment_fn, AUGMENTATIONS)
    if augment_fn == "dihedral8" and num_augment > 8:
        raise InputError(f"a square has 8 symmetries, not {num_augment}: use the symmetric augmentation")


def _square_symmetries(count: int, instances: int) -> Tensor:
    """Matrices `[count * instances, 2, 2]`."""
    flips = torch.diag_embed(torch.tensor([[1.0, 1.0], [-1.0, 1.0], [1.0, -1.0], [-1.0, -1.0]]))
    return torch.cat([flips, flips.flip(-1)])[:count].repeat_interleave(instances, 0)


def _random_turns(count: int) -> Tensor:
    angle = torch.rand(count, dtype=torch.float64) * 2 * math.pi
    mirror = torch.randint(2, (count,)) * 2 - 1
    cosine, sine = angle.cos(), angle.sin()
    return torch.stack([cosine, -sine, mirror * sine, mirror * cosine], -1).view(count, 2, 2)


def fit_unit_square(td: TensorDict, env: RL4COEnvBase) -> TensorDict:
    """Instances `[B]`, each centred in the unit square and filling it. One scale serves both axes."""
    keys = [key for key in env.features.coordinate_keys if key in td]
    points = torch.cat([td[key].reshape(len(td), -1, 2) for key in keys], 1).double()
    low, high = points.aminmax(dim=1, keepdim=True)
    side = (high - low).amax(-1, keepdim=True)
    fitted = ((points - (low + high) / 2) / torch.where(side > 0, side, 1.0) + 0.5).float()
    parts = fitted.split([td[key][0].numel() // 2 for key in keys], 1)
    return td.copy().update({key: part.reshape(td[key].shape) for key, part in zip(keys, parts, strict=True)})
