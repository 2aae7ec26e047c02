from .ffsp.env import FFSPEnv as FFSPEnv
from .ffsp.generator import FFSPGenerator as FFSPGenerator
from .fjsp import FJSPEnv as FJSPEnv, FJSPGenerator as FJSPGenerator
from .job_shop.files import FJSPFileGenerator as FJSPFileGenerator, JSSPFileGenerator as JSSPFileGenerator
from .jssp import JSSPEnv as JSSPEnv, JSSPGenerator as JSSPGenerator
from .pfsp import PFSPEnv as PFSPEnv, PFSPGenerator as PFSPGenerator
from .rcpsp import RCPSPEnv as RCPSPEnv, RCPSPGenerator as RCPSPGenerator
from .smtwtp import SMTWTPEnv as SMTWTPEnv, SMTWTPGenerator as SMTWTPGenerator
