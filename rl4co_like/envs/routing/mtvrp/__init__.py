"""48 routing problems in one: open routes, backhauls, distance limits, time windows and several depots."""
