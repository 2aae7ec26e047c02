"""The vehicles of a mixed fleet, or of one with several depots."""

from dataclasses import dataclass

from rl4co_like.errors import require_count
from rl4co_like.problems.fields import freeze_amount, require_positive, set_field


@dataclass(frozen=True)
class VehicleType:
    """Vehicles that are alike. Each drives at most one route. A limit that is None does not apply.

    Attributes:
        count: How many there are; None means any number.
        capacity: What each carries.
        depot: The node at which their routes start and end.
        fixed_cost: Paid for each vehicle that serves a customer.
        unit_cost: Paid for each unit of distance.
        max_length: The most that one route may measure.
        max_duration: The most that one route may take, in travel, service and waiting. A vehicle may leave
            late to avoid waiting.
        speed: Distance for each unit of time; None means the instance's.
    """

    count: int | None = None
    capacity: int | None = None
    depot: int = 0
    fixed_cost: float = 0
    unit_cost: float = 1
    max_length: float | None = None
    max_duration: float | None = None
    speed: float | None = None

    def __post_init__(self) -> None:
        set_field(self, "depot", require_count("depot", self.depot, minimum=0))
        for field in ("count", "capacity"):
            if getattr(self, field) is not None:
                set_field(self, field, require_count(field, getattr(self, field)))
        for field in ("fixed_cost", "unit_cost"):
            freeze_amount(self, field)
        for field in ("max_length", "max_duration"):
            if getattr(self, field) is not None:
                freeze_amount(self, field, finite=False)
        if self.speed is not None:
            set_field(self, "speed", require_positive("speed", self.speed))
