from .atsp import ATSPEnv as ATSPEnv, ATSPGenerator as ATSPGenerator
from .cvrp.env import CVRPEnv as CVRPEnv
from .cvrp.generator import CVRPGenerator as CVRPGenerator
from .cvrpmvc.env import CVRPMVCEnv as CVRPMVCEnv, CVRPMVCGenerator as CVRPMVCGenerator
from .cvrptw import CVRPTWEnv as CVRPTWEnv, CVRPTWGenerator as CVRPTWGenerator
from .hfvrp.env import HFVRPEnv as HFVRPEnv
from .hfvrp.generator import HFVRPGenerator as HFVRPGenerator
from .mdcpdp import MDCPDPEnv as MDCPDPEnv, MDCPDPGenerator as MDCPDPGenerator
from .mpdp import MPDPEnv as MPDPEnv, MPDPGenerator as MPDPGenerator
from .mtsp import MTSPEnv as MTSPEnv, MTSPGenerator as MTSPGenerator
from .mtvrp.env import MTVRPEnv as MTVRPEnv
from .mtvrp.generator import MTVRPGenerator as MTVRPGenerator
from .op import OPEnv as OPEnv, OPGenerator as OPGenerator
from .pctsp import PCTSPEnv as PCTSPEnv, PCTSPGenerator as PCTSPGenerator, SPCTSPEnv as SPCTSPEnv
from .pcvrptw.env import PCVRPTWEnv as PCVRPTWEnv
from .pcvrptw.generator import PCVRPTWGenerator as PCVRPTWGenerator
from .pdp import PDPEnv as PDPEnv, PDPGenerator as PDPGenerator
from .pdp_ruin_repair import PDPRuinRepairEnv as PDPRuinRepairEnv
from .pdptw.env import PDPTWEnv as PDPTWEnv
from .pdptw.generator import PDPTWGenerator as PDPTWGenerator
from .ruin_recreate.env import (
    CVRPRuinRecreateEnv as CVRPRuinRecreateEnv,
    CVRPTWRuinRecreateEnv as CVRPTWRuinRecreateEnv,
)
from .sdvrp import SDVRPEnv as SDVRPEnv, SDVRPGenerator as SDVRPGenerator
from .shpp import SHPPEnv as SHPPEnv, SHPPGenerator as SHPPGenerator
from .svrp import SVRPEnv as SVRPEnv, SVRPGenerator as SVRPGenerator
from .tsp import DenseRewardTSPEnv as DenseRewardTSPEnv, TSPEnv as TSPEnv, TSPGenerator as TSPGenerator
from .tsp_kopt import TSPkoptEnv as TSPkoptEnv
