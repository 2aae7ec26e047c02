from .distances import METRICS as METRICS, ROUNDINGS as ROUNDINGS, Distances as Distances
from .graphs import (
    ColoringInstance as ColoringInstance,
    GraphInstance as GraphInstance,
    IndependentSetInstance as IndependentSetInstance,
    MaxCutInstance as MaxCutInstance,
)
from .instance import (
    Instance as Instance,
    Solution as Solution,
    UnsupportedInstanceError as UnsupportedInstanceError,
    Verdict as Verdict,
)
from .packing import (
    BinPackingInstance as BinPackingInstance,
    KnapsackInstance as KnapsackInstance,
    PackingInstance as PackingInstance,
)
from .projects import ProjectInstance as ProjectInstance
from .routing import Routes as Routes, RoutingInstance as RoutingInstance, Tour as Tour
from .scheduling import (
    INELIGIBLE as INELIGIBLE,
    FlowShopInstance as FlowShopInstance,
    JobShopInstance as JobShopInstance,
    Order as Order,
    Schedule as Schedule,
    SchedulingInstance as SchedulingInstance,
    SequencingInstance as SequencingInstance,
    TardinessInstance as TardinessInstance,
)
from .stops import StopsInstance as StopsInstance
from .vehicles import VehicleType as VehicleType
from .verification import verify as verify
