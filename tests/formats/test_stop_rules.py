"""Depots, units, times and coordinates in tables of stops, as their owners write them."""

import math

import pytest

from rl4co_like.errors import InputError
from rl4co_like.solving import verify

CUSTOMERS = "Clinic,30,40,09:00,12:00\nDairy,-30,40,08:00,09:15\n"


@pytest.mark.parametrize(
    "name",
    [
        "Main depot",
        "WAREHOUSE",
        "Dépôt",
        "Hub 2",
        "depot_1",
        "Zentrallager",
        "Leeds warehouse",
        "DC",
        "MainDepot",
        "Factory",
    ],
)
def test_the_depot_is_known_by_its_name(read, name):
    assert read(f"name,x,y,opens,closes\n{CUSTOMERS}{name},0,0,08:00,18:00", speed=50).depot == 2


@pytest.mark.parametrize(
    ("title", "cells"),
    [
        ("type", ("customer", "Depot")),
        ("Stop type", ("delivery", "warehouse")),
        ("is_depot", ("0", "1")),
        ("Depot?", ("", "yes")),
        ("id", ("C1", "DEPOT")),
    ],
)
def test_the_depot_is_known_by_a_column(read, title, cells):
    assert read(f"name,x,y,due,{title}\nA,3,4,90,{cells[0]}\nB,0,0,99,{cells[1]}").depot == 1


def test_a_shop_with_depot_in_its_name_is_a_customer(read):
    text = "name,x,y,demand\nAcme,0,0,0\nHome Depot,3,4,2\nCoffee Hub,1,1,0\nWarehouse,2,2,1"
    assert read(text, capacity=5).depots.tolist() == [0]
    with pytest.raises(InputError, match=r"line 3: .*--depot"):
        read(text.replace("4,2", "4,0").replace("Warehouse", "Inn"), capacity=5)


def test_each_of_two_depots_has_its_vehicles(read):
    text = "name,x,y,demand\nDepot North,0,100,0\nCafe,3,104,4\nDepot South,0,0,\nGarage,3,-4,6"
    instance = read(text, capacity=10)
    assert (instance.problem, verify(instance, [[1], [], [3]]).cost) == ("mtvrp", 20)
    with pytest.warns(UserWarning, match=r"line 2: .*customer"):
        assert read(text, capacity=10, depot="depot south").depots.tolist() == [2]


@pytest.mark.parametrize("depot", ["-1,0", "(-1, 0)", (-1, 0), ["-1,0"]])
def test_a_depot_in_no_row_comes_after_the_last(read, depot):
    instance = read("id,x,y,demand\nN2,2,4,4\nN3,-1,-7,6", capacity=9, depot=depot)
    assert (instance.depot, verify(instance, [[0], [1]]).cost) == (2, 24)


@pytest.mark.parametrize("depot", ["40.4,-3.7", "-3.7,40.4"])
def test_a_depot_in_degrees_lies_near_its_stops(read, depot):
    instance = read("lon,lat,load\n-3.6,40.5,1", capacity=1, depot=depot)
    assert instance.coordinates[1].tolist() == [40.4, -3.7]


@pytest.mark.parametrize(
    "header",
    [
        "customer_id,customer_lat,customer_lon,demand_kg,early,late,service_min",
        "OrderNo,ShopLatitude,ShopLongitude,Weight (kg),TW_From,TW_To,serviceTime",
        "Nr,Breitengrad,Längengrad,Menge,von,bis,Dauer [Min]",
        "id,lat_deg,lng_deg,order_qty,window_start,window_end,Duration in minutes",
    ],
)
def test_titles_with_prefixes_and_units(read, header):
    instance = read(f"{header}\n7,40.4,-3.7,0,0,900,0\n9,40.5,-3.6,4,10,100,5", capacity=9)
    assert (instance.metric, instance.ids, instance.demands[1]) == ("great_circle", ("7", "9"), 4)
    assert (instance.time_windows[1].tolist(), instance.service_times[1]) == ([10, 100], 5)


def test_spaces_may_separate_the_cells(read):
    assert read("  y  x\n  1  2\n  3  4").coordinates.tolist() == [[2, 1], [4, 3]]


def test_minutes_from_zero_are_no_times_of_day(read):
    assert read("x,y,ready,due\n0,0,0,1000\n3,4,500,600", speed=2).time_windows[1].tolist() == [500, 600]


def test_column_can_name_the_coordinates(read):
    assert read("a,b\n1,2", columns={"a": "y", "b": "x"}).coordinates.tolist() == [[2, 1]]


@pytest.mark.parametrize(
    ("title", "cell"),
    [
        ("service (hours)", "1.5"),
        ("service\uff08h\uff09", "1.5"),
        ("service_h", "1.5"),
        ("service (decimal hours)", "1.5"),
        ("ServiceTimeSec", "5400"),
        ("service", "1.5 h"),
        ("service", "1h30"),
        ("service (h)", "90 min"),
    ],
)
def test_service_times_become_minutes(read, title, cell):
    assert read(f"x,y,due,{title}\n0,0,18:00,-\n3,4,12:00,{cell}", speed=5).service_times.tolist() == [0, 90]


def test_service_times_take_the_unit_of_the_windows(read):
    text = "x,y,ready,due,service (min)\n0,0,0,17,0\n3,4,9,12,30"
    with pytest.raises(InputError, match="--column 'due=latest:"):
        read(text)
    assert read(text, columns={"due": "latest:h"}).service_times.tolist() == [0, 0.5]
    assert read(text.replace("due", "due (hours)")).service_times.tolist() == [0, 0.5]


@pytest.mark.parametrize(
    ("titles", "demand", "capacity", "share"),
    [
        ("demand (kg),capacity (t)", "300", "1.2", 0.25),
        ("demand_t,capacity_kg", "0.3", "1200", 0.25),
        ("demand,capacity", "300 l", "1.2 m³", 0.25),
        ("demand (kg),capacity (lb)", "45", "1000", 45 / 453.59237),
    ],
)
def test_loads_are_converted(read, titles, demand, capacity, share):
    instance = read(f"x,y,{titles}\n0,0,0,{capacity}\n3,4,{demand},")
    assert instance.demands[1] / instance.capacity == pytest.approx(share)


def test_lengths_are_converted(read):
    assert read("x (km),y (m)\n0,0\n3,4000").distances(0, 1) == 5


@pytest.mark.parametrize(
    "cells",
    [
        "0800,1800,0850,0910",
        "08.00,18.00,08.50,09.10",
        "8h00,18h,8h50,9h10",
        "8 AM,6 p.m.,8.50am,9:10 AM",
        "2025-03-04T08:00Z,2025-03-04T19:00+01:00,2025-03-04T08:50:00Z,2025-03-04T09:10Z",
        "03/04/2025 8:00,03/04/2025 6:00 PM,3/4/2025 08:50,03/04/2025 09:10",
        "2025-03-04 0800,2025-03-04 1800,2025-03-04 08.50,2025-03-04 9.10",
        "4 Mar 2025 08:00,4 Mar 2025 18:00,4 March 2025 8:50,04-Mar-2025 9:10",
    ],
)
def test_spellings_of_times(read, cells):
    instance = read("x,y,ready,due\n0,0,{},{}\n3,4,{},{}".format(*cells.split(",")), speed=60)
    assert (instance.time_windows.tolist(), instance.speed) == ([[480, 1080], [530, 550]], 1)


@pytest.mark.parametrize("cells", ["800,1800,850,910", "8.00,18.00,8.50,9.10", "8,18,8.5,9.1"])
def test_times_that_may_be_numbers_need_an_answer(read, cells):
    text = "x,y,ready,due\n0,0,{},{}\n0,0,{},{}".format(*cells.split(","))
    with pytest.raises(InputError, match="--column 'due=latest:hhmm'"):
        read(text, speed=60)
    assert read(text, speed=60, columns={"due": "latest:hhmm"}).time_windows[1].tolist() == [530, 550]
    assert read(text, columns={"due": "latest:min"}).time_windows[0, 0] == float(cells.split(",")[0])


def test_a_window_may_be_one_cell(read):
    instance = read("x,y,time window\n0,0,\n3,4,08:50 - 09:10\n3,4,9am-5pm", speed=60)
    assert instance.time_windows.tolist() == [[0, math.inf], [530, 550], [540, 1020]]


@pytest.mark.parametrize(
    "days",
    [("", ""), ("2025-12-31 ", "2026-01-01 "), ("04.03.2025 ", "05.03.2025 "), ("3/31/25 ", "4/1/25 ")],
)
def test_windows_pass_midnight(read, days):
    rows = "0,0,{0}22:00,{1}06:00\n3,4,{0}23:30,{1}00:30\n3,4,{1}01:00,{1}02:00".format(*days)
    windows = read(f"x,y,ready,due\n{rows}", speed=60).time_windows
    assert windows.tolist() == [[1320, 1800], [1410, 1470], [1500, 1560]]


def test_the_order_of_day_and_month_is_not_guessed(read):
    text = "x,y,ready,due\n0,0,03/04/2025 00:00,04/04/2025 00:00"
    with pytest.raises(InputError, match=r"line 2: .*latest:dmy"):
        read(text, speed=1)
    assert read(text, speed=1, columns={"due": "latest:mdy"}).time_windows[0, 1] == 31 * 1440
    assert read(text.replace("due", "due (dd/mm/yyyy hh:mm)"), speed=1).time_windows[0, 1] == 1440


def test_degrees_under_x_and_y_need_an_answer(read):
    text = "x,y\n10.5022,63.4199\n10.5022,64.4199"
    with pytest.raises(InputError, match="--coordinates degrees"):
        read(text)
    assert read(text, coordinates="degrees").distances(0, 1) == pytest.approx(111.195, abs=1e-3)
    assert read(text, coordinates="plane").distances(0, 1) == pytest.approx(1)
    assert read("x,y\n0.5022,0.4199\n0.5122,0.4299").is_plane


def test_hemispheres_may_be_letters(read):
    assert read("lat,lon\n33.9° S,70.6°W\n1°,2 E").coordinates.tolist() == [[-33.9, -70.6], [1, 2]]


def test_a_path_goes_from_the_first_row_to_the_last(read):
    instance = read("name,x,y\nStart,0,0\nDepot,0,9\nEnd,0,4", problem="shpp")
    assert verify(instance, [0, 1, 2]).cost == 14
    assert not verify(instance, [0, 2, 1]).feasible


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("name,x,y,demand\nA,1,1,2", {"capacity": 5}, "line 2: .*--depot"),
        ("name,x,y,ready,due\nA,1,1,0,99\nLeeds depot,0,0,5,50", {}, "line 3: .*--depot"),
        ("name,x,y,load\nYard,1,1,0\nFactory,0,0,0\nA,1,1,1", {"capacity": 1}, "--depot"),
        ("x,y,due,service (weeks)\n0,0,9,0", {}, "unit of 'service .weeks.' is unknown"),
        ("name,x,y\nA,1,1", {"depot": "B"}, "'B' is neither"),
        ("name,x,y\nA,1,1\nA,2,2", {"depot": "A"}, "line 3: --depot"),
        ("name,x,y\nDepot 1,1,1\nDepot 2,2,2", {}, "line 3: .*--problem mtvrp"),
        ("x,y,type\n0,0,depot\n1,1,pickup", {}, "line 3: 'pickup'"),
        ("x,y,depot\n0,0,North\n1,1,South", {}, "line 2: 'North'"),
        ("x,y,vehicle_type\n0,0,\n1,1,chilled", {}, "'vehicle_type' is not supported"),
        ("x,y,weight,volume\n0,0,0,0\n1,1,2,3", {"capacity": 5}, "'weight' is not supported"),
        ("x,y,demand,weight\n0,0,0,0\n1,1,2,3", {"capacity": 5}, "'weight' is not supported"),
        ("x,y,demand (kg),capacity (m3)\n0,0,0,5", {}, "cannot convert 'm3' to 'kg'"),
        ("x,y,demand\n0,0,0\n1,1,500\n1,1,1 t", {"capacity": 900}, "line 3: cannot convert"),
        ("x,y,ready (h),due (min)\n0,0,1,500", {}, "mix h and min"),
        ("x,y,ready,due\n0,0,8:00,18:00\n1,1,17:00,9:00", {"speed": 9}, "line 3: .*twice"),
        ("x,y,due\n0,0,2025-03-04 18:00\n1,1,9:00", {"speed": 9}, "line 3: .*among dates"),
        ("x,y,due\n0,0,2025-03-04 18:00Z\n1,1,2025-03-04 9:00", {"speed": 9}, "line 3: .*time zone"),
        ("x,y,due\n0,0,2025-02-30 18:00", {"speed": 9}, "line 2: .*no date"),
        ("2 1\n0 3\n0 4", {"depot": "0,0"}, "depot applies to a table"),
        ("2 1\n0 3\n0 4", {"coordinates": "plane"}, "does not apply"),
    ],
    ids=lambda value: "" if not isinstance(value, str) or "\n" in value else value,
)
def test_doubts_are_named(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    ("text", "options", "line"),
    [
        (f"name,x,y,opens,closes\n{CUSTOMERS}Acme,0,0,08:00,18:00", {"speed": 50}, 4),
        ("name,x,y,demand\nD1,0,9,0\nD2,0,0,0\nCafe,3,4,4", {"capacity": 5}, 3),
        ("name,x,y,due,service\nInn,3,4,50,0\nWarehouse,0,0,90,15", {}, 3),
        ("name,x,y,demand\nDepot,0,9,0\nHub,0,0,0\nCafe,3,4,4", {"capacity": 5}, 3),
        ("x,y,demand,type\n0,9,0,depot\n0,0,0,satellite depot\n3,4,4,shop", {"capacity": 5}, 3),
    ],
)
def test_a_row_that_looks_like_a_depot_is_not_served_unasked(read, text, options, line):
    with pytest.raises(InputError, match=rf"line {line}: .*--depot"):
        read(text, **options)


@pytest.mark.parametrize(
    "text",
    [
        "name,x,y,opens,closes\nAcme,0,0,0,90\nA,3,4,0,90\nB,4,3,,",
        "name,x,y,opens,closes\nAcme,0,0,0,90\nA,3,4,10,200",
        "name,x,y,demand,capacity\nC0,0,0,0,5\nC1,3,4,0\nC2,4,3,4",
    ],
)
def test_the_first_row_is_the_depot_where_nothing_speaks_against_it(read, text):
    assert read(text).depots.tolist() == [0]


def test_a_column_with_any_title_may_mark_the_depot(read):
    assert read("x,y,due,class\n3,4,90,shop\n0,0,90,Depot").depot == 1


def test_titles_with_other_prefixes(read):
    instance = read("shop_id,x,y,parcel_weight_kg,available_to\n7,0,0,0,90\n8,3,4,2,50", capacity=5)
    assert (instance.ids, instance.demands[1], instance.time_windows[1, 1]) == (("7", "8"), 2, 50)


@pytest.mark.parametrize(
    ("cells", "columns"),
    [
        ("0850h,0930h", None),
        ("850.0,930.0", {"closes": "latest:hhmm"}),
        ("1900-01-01 08:50:00,1900-01-01 09:30:00", None),
    ],
)
def test_times_of_day_as_programs_save_them(read, cells, columns):
    instance = read(f"x,y,opens,closes,service\n0,0\n3,4,{cells},1 hr 30 mins", speed=50, columns=columns)
    assert [*instance.time_windows[1], instance.service_times[1]] == [530, 570, 90]


@pytest.mark.parametrize("depot", ["0,2400", "0000,1800", "800.0,1800.0"])
def test_times_of_day_that_lost_their_zeros_are_not_taken_for_numbers(read, depot):
    with pytest.raises(InputError, match="hhmm"):
        read(f"x,y,opens,closes\n0,0,{depot}\n3,4,1050,1130", speed=50)


def test_faults_are_told_in_times_of_day(read):
    text = "x,y,opens,closes\n0,0,08:00,18:00\n30,40,08:00,09:30\n30,-40.5,08:00,10:00"
    assert (
        "10:36:36, after its time window closes at 10:00" in verify(read(text, speed=50), [[1, 2]]).violation
    )
    with pytest.raises(InputError, match=r"08:00 to 09:30.*arrival 10:00"):
        read(text, speed=25)


@pytest.mark.parametrize(
    ("titles", "cause"),
    [("demand (100 kg),capacity (kg)", "100kg"), ("service (h.mm),due (min)", "line 3: .*colon")],
)
def test_a_unit_that_is_not_understood_is_not_dropped(read, titles, cause):
    with pytest.raises(InputError, match=cause):
        read(f"x,y,{titles}\n0,0,0,900\n3,4,1.30,900")
