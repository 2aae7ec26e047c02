"""The verifiers of the larger families. They use no code of any env or solver."""

from rl4co_like.problems.instance import verify
from rl4co_like.problems.routing import RoutingInstance
from rl4co_like.problems.scheduling import SchedulingInstance
from rl4co_like.problems.verification.routes import verify_routes
from rl4co_like.problems.verification.schedules import verify_schedule

verify.register(RoutingInstance, verify_routes)
verify.register(SchedulingInstance, verify_schedule)

__all__ = ["verify"]
