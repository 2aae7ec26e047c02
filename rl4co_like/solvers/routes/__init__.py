"""The construction heuristic, the search and the descent for a `RoutingInstance`."""

from typing import Any

from rl4co_like.problems import RoutingInstance, Solution, verify


def _to_routes(instance: RoutingInstance, solution: Solution) -> Any:
    """An orienteering tour, which may begin anywhere, as one route."""
    if instance.has_routes or solution is None:
        return solution
    tour = list(solution)
    home = tour.index(instance.depot) if instance.depot in tour else 0
    return [[node for node in tour[home:] + tour[:home] if node != instance.depot]]


def _from_routes(instance: RoutingInstance, routes: Any) -> Solution:
    if instance.has_routes or routes is None:
        return routes
    return [instance.depot, *(node for route in routes for node in route)]


def _cities(instance: RoutingInstance) -> Any:
    from rl4co_like.solvers.tours.cities import Cities

    edges = () if instance.fixed_edges is None else instance.fixed_edges
    return Cities(instance.distances, edges, directed=instance.problem == "atsp")


def _pairs() -> Any:
    from rl4co_like.solvers.routes import pairs

    return pairs


def initial_solution(instance: RoutingInstance) -> tuple[str, Solution]:
    if instance.pairs is not None:
        return _pairs().initial_solution(instance)
    if instance.problem == "shpp":
        name, tour = initial_solution(instance.as_tour())
        return name, instance.to_path(tour)
    if not instance.has_depot:
        cities = _cities(instance)
        return "patched assignment" if cities.directed else "greedy edges", cities.start(None).tolist()
    from rl4co_like.solvers.routes.construction import first_routes

    name = "cheapest insertion" if instance.maximise else "savings"
    return name, _from_routes(instance, first_routes(instance))


def search(instance: RoutingInstance, start: Solution = None, **options: Any) -> Solution:
    if instance.pairs is not None:
        return _pairs().search(instance, start, **options)
    if instance.problem == "shpp":
        return instance.to_path(search(instance.as_tour(), start, **options))
    if not instance.has_depot:
        return _cities(instance).search(start, **options).tolist()
    from rl4co_like.solvers.routes.annealing import anneal_routes

    return _from_routes(instance, anneal_routes(instance, _to_routes(instance, start), **options))


def improve(instance: RoutingInstance, solution: Solution, *, max_iterations: int | None = None) -> Solution:
    if not verify(instance, solution).feasible:
        return solution
    if instance.pairs is not None:
        return _pairs().improve(instance, solution, max_iterations=max_iterations)
    if instance.problem == "shpp":
        return instance.to_path(improve(instance.as_tour(), solution, max_iterations=max_iterations))
    if not instance.has_depot:
        return _cities(instance).improve(solution, max_iterations).tolist()
    if instance.problem == "cvrp" and instance.metric == "euclidean":
        from rl4co_like.solvers.routes.descent import descend_capacitated

        return descend_capacitated(instance, solution, max_iterations)
    from rl4co_like.solvers.routes.construction import improve_routes

    return _from_routes(instance, improve_routes(instance, _to_routes(instance, solution), 0, max_iterations))
