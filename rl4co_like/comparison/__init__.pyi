from .decodings import Decoding as Decoding
from .experiment import compare as compare
from .results import Comparison as Comparison
from .statistics import Row as Row
