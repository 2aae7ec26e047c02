import pytest

from rl4co_like.errors import InputError
from rl4co_like.formats import JobShopInstance, read_instance, read_instances

TAILLARD = "Nb of jobs, Nb of Machines, Time seed\n2 3 99\nTimes\n5 0 7\n8 9 4\nMachines\n1 2 3\n3 1 2\n"
FLOW_SHOP = "number of jobs, number of machines :\n3 2 99 20 10\nprocessing times :\n3 1 5\n2 4 6\n"
IN_ORDER = "2 4\n0 1 1 2 2 3 3 4\n0 5 1 6 2 7 3 8\n"


@pytest.mark.parametrize(
    "text",
    [
        "# from 0\n2 3\n0 5 1 0 2 7\n2 8 0 9 1 4\n",
        "2 3\n1 5 2 0 3 7\n3 8 1 9 2 4\n",
        "2 3\n5 0 7\n8 9 4\n1 2 3\n3 1 2\n",
        TAILLARD,
    ],
)
def test_job_shops_in_every_layout(read, text):
    instance = read(text)
    assert instance.problem == "jssp"
    assert [job.tolist() for job in instance.jobs()] == [
        [[5, -1, -1], [-1, 0, -1], [-1, -1, 7]],
        [[-1, -1, 8], [9, -1, -1], [-1, 4, -1]],
    ]


@pytest.mark.parametrize("text", ["2 3 1.33\n2 2 1 3 2 5 1 2 4\n1 1 1 6", "2 3\n2 2 0 3 1 5 1 1 4\n1 1 0 6"])
def test_flexible_job_shops_keep_an_unused_machine(read, text):
    instance = read(text)
    assert (instance.problem, instance.operation_counts.tolist()) == ("fjsp", [2, 1])
    assert instance.durations.tolist() == [[3, 5, -1], [-1, 4, -1], [6, -1, -1]]


@pytest.mark.parametrize("text", [FLOW_SHOP, "3 2\n3 1 5\n2 4 6", "3 2\n0 3 1 2\n0 1 1 4\n0 5 1 6"])
def test_flow_shops_in_every_layout(read, text):
    assert read(text, problem="pfsp").durations.tolist() == [[3, 2], [1, 4], [5, 6]]


def test_an_ambiguous_file_needs_its_problem(read):
    with pytest.raises(
        InputError, match="line 1: this file can be read as jssp or as pfsp; choose with --problem"
    ):
        read(IN_ORDER)
    assert [read(IN_ORDER, problem=problem).problem for problem in ("jssp", "pfsp")] == ["jssp", "pfsp"]


def test_tardiness_files(read, write):
    instance = read("4 5 6 7\n1 2 3 1\n9 0 9 8\n")
    assert [instance.durations.tolist(), instance.weights.tolist()] == [[4, 5, 6, 7], [1, 2, 3, 1]]
    wrapped = write("1 2 3 4 5 6 7\n8 9 10 11 12")
    assert [each.due_dates.tolist() for each in read_instances(wrapped, jobs=2)] == [[5, 6], [11, 12]]
    with pytest.raises(InputError, match="give the number of jobs"):
        read_instances(wrapped, problem="smtwtp")
    with pytest.raises(InputError, match="line 2: 12 values do not make whole instances"):
        read_instances(wrapped, jobs=3)


def test_one_of_several_instances_is_picked_by_name_or_number(write):
    path = write(FLOW_SHOP + FLOW_SHOP.replace("3 1 5", "7 1 5"), name="a#b.txt")
    assert [instance.name for instance in read_instances(path)] == ["a#b_001", "a#b_002"]
    assert read_instance(f"{path}#2").durations[0, 0] == 7
    path = path.rename(path.with_name("pair.txt"))
    assert read_instance(f"{path}#PAIR_002").durations[0, 0] == 7
    with pytest.raises(InputError, match=r"holds 2 instances, .* pick one, as in .*pair.txt#pair_001"):
        read_instance(path)
    with pytest.raises(InputError, match="no instance is named '3'"):
        read_instance(f"{path}#3")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3 2\n0 5 1 6\n1 5 0 6", "line 1: this header calls for 3 rows, one for each job, but 2 follow"),
        ("3 2\n0 5 1 6\n1 5 0 6\n1 5", "line 4: expected 2 pairs"),
        ("2 2\n0 5 1 6\n2 5 0 6", "line 3: machine 2 does not exist: there are 2, numbered from 0"),
        ("2 2\n0 5 1 6\n1 5.5 0 6", "line 3: .* must be a whole number"),
        ("2 2\n0 5 1 6\n1 -5 0 6", "line 3: .* must be at least 0"),
        ("2 2\n0 5 1 6\n1 nan 0 6", "line 3: .* must be a finite number"),
        ("4 2 6 7\n1 2 3 1\n9 0 9 8", "can be read as pfsp or as smtwtp"),
        ("0 2\n0 5 1 6", "line 1: the number of jobs must be at least 1"),
        (f"1 {10**12} 1\n1 1 1 5", "line 1: operations times machines is above the limit"),
        (f"1 2 1\n{10**12} 1 1 5", "line 2: the row ends before operation 2"),
        ("1 2 1\n1 1 1 5 7", "line 2: 1 more values follow"),
        ("1 2 1\n1 2 1 5 1 6", "line 2: operation 1 must list at least one machine, and none twice"),
        (FLOW_SHOP[:-3], "line 5: expected 3 times"),
        (TAILLARD[: TAILLARD.index("Machines\n")], "line 3: expected the heading"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_faults_are_named_with_their_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("problem", "durations", "counts", "message"),
    [
        ("jssp", [[1, 2]], [1], "has 2 machines"),
        ("fjsp", [[-1, -1]], [1], "has 0 machines"),
        ("fjsp", [[1, 2]], [2], "add up to 2"),
        ("fjsp", [[1, -2]], [1], "at least -1"),
        ("fjsp", [[1, 2.5]], [1], "whole numbers"),
    ],
)
def test_bad_fields_are_refused(problem, durations, counts, message):
    with pytest.raises(InputError, match=message):
        JobShopInstance("x", problem, durations, counts)
