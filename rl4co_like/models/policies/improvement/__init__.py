"""Policies that improve a whole solution, move by move. Importing them makes their stored weights load."""

from rl4co_like.models.policies.improvement.dact import DACTPolicy
from rl4co_like.models.policies.improvement.features import ImprovementPolicy
from rl4co_like.models.policies.improvement.n2s import N2SPolicy
from rl4co_like.models.policies.improvement.nds import NDSPolicy
from rl4co_like.models.policies.improvement.neuopt import NeuOptPolicy

__all__ = ["DACTPolicy", "ImprovementPolicy", "N2SPolicy", "NDSPolicy", "NeuOptPolicy"]
