from .comparison import compare as compare
from .metrics import report as report
from .models.policies.weights import load_policy as load_policy
from .solving import solve as solve

__version__: str
