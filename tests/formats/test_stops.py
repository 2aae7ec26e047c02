"""Tables of stops."""

import math

import pytest

from rl4co_like.errors import InputError
from rl4co_like.solving import Verdict, verify

STOPS = "name,x,y,demand\nYard,0,0,\n#1 Café,1.5,-2,4\nMill,1200.25,3,2.5\n"
SEMICOLONS = STOPS.replace(",", ";").replace(".", ",")
SPELLINGS = {
    "plain": STOPS,
    "semicolons and decimal commas": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "quoted decimal commas": STOPS.replace("1.5", '"1,5" '),
    "thousands": SEMICOLONS.replace("1200", "1.200"),
    "spaced thousands": SEMICOLONS.replace("1200", "1\xa0200"),
    "title and empty rows": "sep=;\nMonday's \"round;;;\n;;;\n" + SEMICOLONS.replace("\n", "\r\n;;;\r\n\r\n"),
    "other titles": STOPS.replace("name,x,y,demand", " Customer , X (km),Y_coord,QUANTITY"),
    "units and sums": STOPS.replace("demand\n", "demand\n,km,km,(kg)\n") + "Total,,,6.5\n",
    "full-width digits": STOPS.replace("1.5", "\uff11\uff0e\uff15"),
    "byte-order mark": STOPS.encode("utf-8-sig"),
    "utf-16": STOPS.encode("utf-16"),
    "windows-1252": STOPS.encode("cp1252"),
    "notes": STOPS.replace("demand", "demand,notes").replace(",4", ',4,"Ring twice,\nthen wait"'),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_give_the_same_instance(read, spelling):
    instance = read(SPELLINGS[spelling], capacity=6.5)
    assert (instance.problem, instance.rounding, instance.labels) == (
        "cvrp",
        "exact",
        ("Yard", "#1 Café", "Mill"),
    )
    assert instance.coordinates.tolist() == [[0, 0], [1.5, -2], [1200.25, 3]]
    assert (instance.demands.tolist(), instance.capacity, instance.load_scale) == ([0, 40, 25], 65, 10)


def test_distances_are_unrounded(read):
    assert verify(read("y,x\n0,0\n1,1\n0,2"), [0, 1, 2]).cost == pytest.approx(2 + 2 * math.sqrt(2))


def test_latitude_and_longitude_give_great_circle_kilometres(read):
    instance = read("Lng;Lat\n0;0\n0;90\n179.500;0\n-179.500;0")
    assert instance.distances([0, 2], [1, 3]) == pytest.approx([10007.557, 111.195], abs=1e-3)


def test_a_lone_mark_is_read_by_the_numbers_around_it(read):
    assert read("x;y\n1.234;0,5").coordinates.tolist() == [[1234, 0.5]]
    assert read("x;y\n1.234;0.5").coordinates.tolist() == [[1.234, 0.5]]
    assert read('x,y\n"1,234",0.5').coordinates.tolist() == [[1234, 0.5]]


def test_decimal_loads_are_exact_and_the_depot_may_be_anywhere(read):
    text = "name,x,y,demand,capacity\nA,1,0,0.1,0.3\nDEPOT,0,0,0,\nB,2,0,0.2,0.3"
    assert verify(read(text), [[0, 2]]) == Verdict(4)
    message = "exceeds the capacity 0.29: its load reaches 0.3 at node 2 ('B')"
    assert message in verify(read(text, capacity=0.29), [[0, 2]]).violation


def test_empty_windows_never_bind(read):
    instance = read("x,y,ready,due,service\n0,0,,,\n3,4,50,60,7\n-3,-4,,,100")
    assert instance.problem == "cvrptw"
    assert verify(instance, [[1, 2]]) == Verdict(20)
    assert "at time 115, after its time window closes at 60" in verify(instance, [[2, 1]]).violation


def test_times_of_day_are_minutes_at_a_speed_per_hour(read):
    instance = read("x,y,opens,closes,service\n0,0,8:00,5:00 PM,\n10,0,08:00:00,8:20,0:15", speed=30)
    assert instance.time_windows.tolist() == [[480, 1020], [480, 500]]
    assert (instance.service_times[1], instance.travel_times(0, 1)) == (15, 20)
    assert verify(instance, [[1]]).feasible


def test_unknown_columns_are_named_in_a_warning(read):
    with pytest.warns(UserWarning, match="not used: 'Colour'"):
        assert read("x,y,Colour\n0,0,red").problem == "tsp"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n", "line 1: there are no stops"),
        ("x,y\n0,0\n1,\n", "line 3: y is missing"),
        ("x,y\n0,NaN\n", "line 2: y must be a finite number"),
        ("x,y\n0,5,1,5\n", "line 2: 4 values, but the header has 2 columns"),
        ('x,y,name\n0,0,"A\n1,1,B\n', "line 2: .* check the quotation marks"),
        ("x;y\n1.234;5\n", "line 2: '1.234' is ambiguous: write 1234 for thousands, or 1.2340 for decimals"),
        ("name,x,y\nA,1,2\nB,3,4\nTotal,4,7\n", "line 4: the row 'Total' looks like a sum"),
        ("lat,lon\n95,10\n", "line 2: this stop has latitude 95"),
        ("x,y,lat,lon\n0,0,0,0\n", "line 1: there are both"),
        ("x,y,X\n0,0,0\n", "line 1: the columns 'x' and 'X' both give the x"),
        ("x,y,demnad\n0,0,0\n", "line 1: the column 'demnad' .*did you mean 'demand'"),
        ("x,y,pickup\n0,0,0\n", "line 1: the column 'pickup' is not supported"),
        ("x,y,demand\n0,0,0\n", "line 1: demands need a vehicle's capacity"),
        ("x,y,capacity\n0,0,5\n", "line 1: a capacity is given, but no column is named demand"),
        ("x,y,demand,capacity\n0,0,1,5\n", "line 2: no row is marked as the depot"),
        ("x,y,demand,capacity\n0,0,0,5\n1,1,5.5\n", "line 3: this stop has demand 5.5, above the capacity 5"),
        ("x,y,demand,capacity\n0,0,0,5\n1,1,1,6\n", "line 3: the capacity must be one number"),
        ("x,y,due\n0,0,\n3,4,4\n", "line 3: this stop .*closes before a vehicle can arrive"),
        ("x,y,due\n0,0,17:00\n", "line 2: times of day .* need --speed"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_faults_are_named_with_their_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("title", ["note", "id", "service"])
def test_a_column_that_is_not_used_has_no_say_in_the_decimal_mark(read, title):
    instance = read(f"name;x;y;{title}\n1.5;1,250;2,500;24.12\nb;3,125;4,750;\n")
    assert instance.coordinates.tolist() == [[1.25, 2.5], [3.125, 4.75]]


def test_a_column_that_is_used_decides_the_decimal_mark(read):
    assert read("x;y\n1,250;2.5\n3,125;4\n").coordinates.tolist() == [[1250, 2.5], [3125, 4]]


@pytest.mark.parametrize(
    "titles",
    [
        *(
            "tw_open,tw_close",
            "open_time,close_time",
            "opening_time,closing_time",
            "window_open,window_close",
        ),
        *("earliest_time,latest_time", "tw_earliest,tw_latest", "From,To", "from,until"),
    ],
)
def test_titles_of_windows(read, titles):
    assert read(f"x,y,{titles}\n0,0,0,99\n3,4,10,20\n").time_windows.tolist() == [[0, 99], [10, 20]]


@pytest.mark.parametrize(("titles", "problem"), [("from,note,id", "tsp"), ("from,to,due", "cvrptw")])
def test_from_is_no_window_alone_or_beside_another(read, titles, problem):
    with pytest.warns(UserWarning, match="not used: 'from'"):
        assert read(f"x,y,{titles}\n0,0,Ann,Bo,99\n3,4,Cy,Di,20\n").problem == problem


@pytest.mark.parametrize(
    ("title", "cells"),
    [
        ("kg", ("", "12")),
        ("max_arrival", ("", "9:30")),
        ("slot", ("8am - 6pm", "08:00-12:00")),
        ("mass", ("0 kg", "1.5 kg")),
        ("day", ("2026-01-31 08:00", "31/01/2026")),
        ("", ("0", "3")),
    ],
)
def test_an_unknown_column_of_numbers_or_times_needs_an_answer(read, title, cells):
    text = f"x,y,{title}\n0,0,{cells[0]}\n3,4,{cells[1]}\n"
    with pytest.raises(InputError, match=f"--column '{title}=ignore'"):
        read(text)
    assert read(text, columns={title: "ignore"}).problem == "tsp"


def test_a_column_takes_the_meaning_that_it_is_given(read):
    text = "x,y,Weight (kg),max_arrival\n0,0,0,99\n3,4,6,20\n"
    instance = read(text, columns={"weight": "demand", "Max arrival": "latest"}, capacity=9)
    assert (instance.demands.tolist(), instance.time_windows[:, 1].tolist()) == ([0, 6], [99, 20])
    with pytest.raises(InputError, match="did you mean 'demand'"):
        read(text, columns={"weight": "demnd"})
