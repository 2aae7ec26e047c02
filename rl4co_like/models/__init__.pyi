from .algorithms.active_search import (
    EAS as EAS,
    ActiveSearch as ActiveSearch,
    EASEmb as EASEmb,
    EASLay as EASLay,
)
from .algorithms.heatmap.deepaco import DeepACO as DeepACO
from .algorithms.heatmap.gfacs import GFACS as GFACS
from .algorithms.heatmap.glop import GLOP as GLOP
from .algorithms.imitation import (
    BehaviorCloning as BehaviorCloning,
    Imitation as Imitation,
    SelfLabeling as SelfLabeling,
)
from .algorithms.improve import (
    DACT as DACT,
    N2S as N2S,
    NeuOpt as NeuOpt,
    NStepPPO as NStepPPO,
    n_step_PPO as n_step_PPO,
)
from .algorithms.nds import NDS as NDS
from .algorithms.polynet import PolyNet as PolyNet
from .algorithms.pomo import POMO as POMO, MatNet as MatNet
from .algorithms.ppo import AMPPO as AMPPO, PPO as PPO
from .algorithms.reinforce import (
    A2C as A2C,
    REINFORCE as REINFORCE,
    AttentionModel as AttentionModel,
    L2DModel as L2DModel,
)
from .algorithms.routing.lehd import LEHD as LEHD
from .algorithms.routing.mdam import MDAM as MDAM
from .algorithms.routing.mvmoe import MVMoE_AM as MVMoE_AM, MVMoE_POMO as MVMoE_POMO
from .algorithms.routing.reinforce import (
    HeterogeneousAttentionModel as HeterogeneousAttentionModel,
    PointerNetwork as PointerNetwork,
)
from .algorithms.stepwise_ppo import L2DPPOModel as L2DPPOModel, StepwisePPO as StepwisePPO
from .algorithms.symnco import SymNCO as SymNCO
from .nn.critic import CriticNetwork as CriticNetwork, create_critic_from_actor as create_critic_from_actor
from .nn.decoder import (
    AutoregressiveDecoder as AutoregressiveDecoder,
    ConstructiveDecoder as ConstructiveDecoder,
)
from .nn.encoder import (
    AutoregressiveEncoder as AutoregressiveEncoder,
    ConstructiveEncoder as ConstructiveEncoder,
    NoEncoder as NoEncoder,
)
from .nn.graph.heatmap import (
    NARGNNEncoder as NARGNNEncoder,
    NonAutoregressiveDecoder as NonAutoregressiveDecoder,
    NonAutoregressiveEncoder as NonAutoregressiveEncoder,
)
from .nn.hierarchical import HierarchicalCategorical as HierarchicalCategorical
from .policies.attention_model import (
    AttentionModelPolicy as AttentionModelPolicy,
    SymNCOPolicy as SymNCOPolicy,
)
from .policies.base import ConstructivePolicy as ConstructivePolicy
from .policies.edge_attention import EdgeAttentionPolicy as EdgeAttentionPolicy
from .policies.heatmap import (
    DeepACOPolicy as DeepACOPolicy,
    GFACSPolicy as GFACSPolicy,
    GLOPPolicy as GLOPPolicy,
    NARGNNPolicy as NARGNNPolicy,
    NonAutoregressivePolicy as NonAutoregressivePolicy,
)
from .policies.hierarchical import HierarchicalPolicy as HierarchicalPolicy
from .policies.improvement import (
    DACTPolicy as DACTPolicy,
    ImprovementPolicy as ImprovementPolicy,
    N2SPolicy as N2SPolicy,
    NDSPolicy as NDSPolicy,
    NeuOptPolicy as NeuOptPolicy,
)
from .policies.l2d import (
    L2DAttnPolicy as L2DAttnPolicy,
    L2DPolicy as L2DPolicy,
    L2DPolicy4PPO as L2DPolicy4PPO,
)
from .policies.matnet import MatNetPolicy as MatNetPolicy, MultiStageFFSPPolicy as MultiStageFFSPPolicy
from .policies.pointer import AutoregressivePolicy as AutoregressivePolicy
from .policies.polynet import PolyNetPolicy as PolyNetPolicy
from .policies.routing.ham import HeterogeneousAttentionModelPolicy as HeterogeneousAttentionModelPolicy
from .policies.routing.lehd.policy import LEHDPolicy as LEHDPolicy
from .policies.routing.mdam import MDAMPolicy as MDAMPolicy
from .policies.routing.ptrnet import PointerNetworkPolicy as PointerNetworkPolicy
from .training.module import RL4COLitModule as RL4COLitModule
