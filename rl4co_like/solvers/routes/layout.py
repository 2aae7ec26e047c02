"""The memory of the compiled search: one `STATE` record, which holds the addresses of its tables.

A compiled function takes that one pointer, and reads a row as `node_at(state, index)`. Passing the arrays
themselves would cost some 70 words a call, and several times as long to compile. No index is checked.

Routes are rings of linked nodes. Nodes below `state.size` are the instance's, and node `state.size + r` is
the depot of route r. Routes `ABSENT` and `FOREIGN` only label customers. From `FIRST_TYPE` comes an empty
route for each vehicle type, which new routes copy, and from `state.first_route` the routes that are driven.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic

State = Any
"""A `STATE` record. Rows of the other tables are records too."""
Row = Any

ABSENT, FOREIGN, FIRST_TYPE = range(3)  # Depots are foreign, and so are the customers of other workers.
NUM_ORDERS = 16
CACHE_LINE = 64
UNBOUNDED = 1e190  # above any cost, and yet finite in sums


def _record(**names_by_type: str) -> np.dtype[Any]:
    fields = [(name, kind.rstrip("_")) for kind, names in names_by_type.items() for name in names.split()]
    return np.dtype(fields, align=True)


# Most rules need only the first cache line of a node. "Head" and "tail" are the parts of its route up to the
# node and from it on, each with the node itself.
NODE = np.dtype(
    [
        ("x", "f8"),
        ("y", "f8"),
        ("edge", "f8"),  # the length to the next node
        ("next", "u4"),
        ("previous", "u4"),
        ("route", "u4"),
        ("site", "u4"),  # its number in the instance
        ("is_dirty", "u4"),  # whether this step has logged it
        ("is_open_end", "u4"),  # whether the way to it is free
        ("ready", "f8"),  # the earliest departure from it
        ("latest", "f8"),  # the latest arrival that keeps the tail on time
        ("head_busy", "f8"),  # travel and service
        ("tail_busy", "f8"),
        ("leave_by", "f8"),  # the latest departure from the depot that keeps the head on time
        ("finish", "f8"),  # the earliest end of the route that the tail's windows allow
        ("head_pickups", "i8"),
        ("tail_demands", "i8"),
        ("head_peak", "i8"),  # the highest load, if the head were a route of its own
        ("tail_peak", "i8"),
    ]
)
ROUTE = np.dtype(
    [
        ("seen", "i8"),  # the last insertion that tried all its places
        ("load", "i8"),
        ("capacity", "i8"),
        ("pickups", "i8"),
        ("size", "u4"),  # customers
        ("kind", "u4"),  # the empty route of its vehicle type
        ("gap", "u4"),  # the node after which this step last removed a customer
        ("is_touched", "u4"),
        ("length", "f8"),
        ("fixed_cost", "f8"),
        ("unit_cost", "f8"),
        ("duration", "f8"),
        ("max_length", "f8"),
        ("max_duration", "f8"),
        ("pace", "f8"),  # time for each unit of length
        ("spare", "i8"),  # in the route of a type: vehicles not in use
    ]
)
SITE = np.dtype(
    [
        ("demand", "i8"),
        ("pickup", "i8"),
        ("opens", "f8"),
        ("closes", "f8"),
        ("service", "f8"),
        ("penalty", "f8"),  # for being absent; that of a required customer grows while it is
        ("score", "f8"),
        ("alone_cost", "f8"),  # of the cheapest route to it alone
        ("bearing", "i8"),  # its place in `fan`
        ("x", "f8"),
        ("y", "f8"),
        ("z", "f8"),
    ]
)
BEST = _record(u4="next kind is_outdated")
# Each field is a list, whose length is in the state.
ENTRY = _record(f8="key", u4="removed dirty touched free missing outdated")

TABLES = {
    "nodes": NODE,
    "kept_nodes": NODE,  # as the last accepted step left them
    "routes": ROUTE,
    "kept_routes": ROUTE,
    "best": BEST,
    "sites": SITE,
    "entries": ENTRY,
    "neighbours": np.dtype("u4"),  # [n, num_neighbours] customers, nearest first
    "neighbour_lengths": np.dtype("f4"),  # lower bounds, either way
    "sweep": np.dtype("u4"),  # all customers, near ones together
    "fan": np.dtype("u4"),  # all nodes, by their depot and their direction from it
    "order_keys": np.dtype("f4"),  # [n, NUM_ORDERS]
    "matrix": np.dtype("f8"),  # [n, n], with `has_matrix`
}
STATE = _record(
    u8=" ".join([*TABLES, "random"]),
    i8="size num_customers num_neighbours first_route metric rounding"
    " max_scan insertion_neighbours num_strangers"
    " num_removed num_dirty num_touched num_free kept_free end_route kept_end num_missing num_outdated"
    " num_driven num_served stamp next_blink sweep_position place",
    f8="mean_removed min_strings max_string split_rate split_growth blink_rate"
    " cross_rate retype_rate open_rate fan_width"
    " scale round_factor round_offset round_unit score_tolerance"
    " prize_weight greed overtime_weight target_duration best_duration"
    " shortfall kept_shortfall cost_above_best score_below_best offer",
    u4="place_kind",
    bool_="is_plane is_rounded is_plain has_matrix has_shortcuts is_symmetric is_reversible has_rules"
    " has_times has_durations has_pickups has_peaks linehauls_first needs_linehaul"
    " visits_all maximise min_max is_mixed has_best",
)


def _accessor(table: str) -> Any:
    """A compiled `(state, index)` that gives a record of the table by reference, or a number by value."""
    dtype, offset = TABLES[table], STATE.fields[table][1]  # type: ignore[index]
    row_type = from_dtype(dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer_type = context.get_data_type(row_type).as_pointer()
        first = builder.load(cgutils.get_record_member(builder, arguments[0], offset, pointer_type))
        index = context.cast(builder, arguments[1], signature.args[1], types.int64)
        pointer = builder.gep(first, [index], inbounds=True)
        return pointer if dtype.names else builder.load(pointer)

    return intrinsic(lambda _, state, index: (row_type(state, index), generate))


node_at, kept_node_at, route_at, kept_route_at, best_at, site_at, entry_at = map(_accessor, list(TABLES)[:7])
neighbour_at, neighbour_length_at, sweep_at, fan_at, order_key_at, matrix_at = map(
    _accessor, list(TABLES)[7:]
)


@intrinsic
def copy_bytes(_: Any, target: Any, source: Any, count: Any) -> Any:
    """Copy the start of one record to another. numba's own assignment goes byte by byte."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = [builder.bitcast(each, ir.IntType(8).as_pointer()) for each in arguments[:2]]
        cgutils.raw_memcpy(builder, *pointers, arguments[2], 1)

    return types.void(target, source, types.int64), generate
