from itertools import combinations, pairwise, permutations, product

import pytest


@pytest.fixture(scope="session")
def every_plan():
    """Every sequence of routes through the customers, each with one of so many depots or types."""

    def every_plan(customers, kinds=1):
        count = len(customers)
        for order, size in product(permutations(customers), range(count)):
            for cuts in combinations(range(1, count), size):
                routes = [list(order[first:last]) for first, last in pairwise([0, *cuts, count])]
                for chosen in product(range(kinds), repeat=len(routes)):
                    yield list(zip(chosen, routes, strict=True))

    return every_plan
