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


RULER = " +++++++++++++++++++++++++++++\n"
OR_LIBRARY = (
    f"This file has 2 instances:\n 1 and 2\n{RULER} instance one\n{RULER} 2x3 shop\n 2 3\n 0 5 1 0 2 7\n"
    f" 2 8 0 9 1 4\n{RULER} instance two\n{RULER}{IN_ORDER} ++++ EOF ++++\n"
)
OPERATIONS = "job,machine,duration\nA,Saw,5\nA,Drill,0\nA,Paint,7\nB,Paint,8\nB,Saw,9\nB,Drill,4\n"


def test_or_librarys_own_files(write):
    path = write(OR_LIBRARY)
    assert [(each.name, each.problem) for each in read_instances(path)] == [("one", "jssp"), ("two", "jssp")]
    assert read_instance(f"{path}#one").durations.max(axis=1).tolist() == [5, 0, 7, 8, 9, 4]
    path = write(OR_LIBRARY[OR_LIBRARY.index(" instance two") :])
    assert read_instance(path, problem="pfsp").durations.tolist() == [[1, 2, 3, 4], [5, 6, 7, 8]]
    with pytest.raises(InputError, match="--problem"):
        read_instances(path)


@pytest.mark.parametrize("filling", ["", " -1 -1 -1 -1"])
def test_jobs_of_unequal_length_may_return_to_a_machine(read, filling):
    text = f"2 2\n0 3 1 2 0 4\n1 5{filling}\n"
    jobs = read(text, problem="jssp").jobs()
    assert [job.tolist() for job in jobs] == [[[3, -1], [-1, 2], [4, -1]], [[-1, 5]]]
    with pytest.raises(InputError, match="line 2"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        OPERATIONS,
        "Week 7;;;\nMachine ID;Step;Job no.;Processing time (min);Note\nM3;30;7;7,0;x\nM3;10;2;8\nM1;10;7;5\n"
        "M2;20;7;0\nM1;20;2;9\nm2;100;2;4\n",
        "order\ttask\twork center\ttime\nA\tcut\t1\t5\nB\tprime\t3\t8\nA\tbore\t2\t0\nA\tprime\t3\t7\n"
        "B\tcut\t1\t9\nB\tbore\t2\t4\n",
    ],
)
def test_a_table_with_a_row_for_each_operation(read, text):
    instance = read(text)
    assert (instance.problem, instance.operation_counts.tolist()) == ("jssp", [3, 3])
    assert instance.durations.argmax(axis=1).tolist() == [0, 1, 2, 2, 0, 1]
    assert instance.durations.max(axis=1).tolist() == [5, 0, 7, 8, 9, 4]


def test_tables_of_other_shops(read):
    flexible = read("job,op,machine,time\nA,1,X,3\nA,1,Y,5\nA,2,Y,4\n")
    assert (flexible.problem, flexible.durations.tolist()) == ("fjsp", [[3, 5], [-1, 4]])
    again = read("job,task,machine,time\nA,cut,X,3\nA,sand,Y,5\nA,cut,\uff39.,4\n")
    assert (again.problem, again.durations.tolist()) == ("jssp", [[3, -1], [-1, 5], [-1, 4]])
    for text, problem in (
        ("job,Saw,Drill\nA,3,2\nB,1,4\n", None),
        ("job,Saw,Drill\nA,3,2\nB,1,4\nTotal,4,6\n", None),
        ("Saw;Drill\n3;2\n1;4\n", "pfsp"),
        ("Teil,C,D\nA,3,2\nB,1,4\n", "pfsp"),
        (",M1,M2\n0,3,2\n1,1,4\n", "pfsp"),
        ("job,machine,time\nA,X,3\nA,Y,2\nB,X,1\nB,Y,4\n", "pfsp"),
    ):
        shop = read(text, problem=problem)
        assert (shop.problem, shop.durations.tolist()) == ("pfsp", [[3, 2], [1, 4]])
    jobs = read("job,due date,duration,weight\nA,9,4,2\nB,7,5,1\n")
    assert [each.tolist() for each in (jobs.durations, jobs.weights, jobs.due_dates)] == [
        [4, 5],
        [2, 1],
        [9, 7],
    ]
    titles = {"Los": "job", "Anlage": "machine", "Dauer": "duration", "Farbe": "ignore"}
    assert read("Los,Anlage,Dauer,Farbe\nA,X,3,1\n", columns=titles).durations.tolist() == [[3]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("job,machine,duration,release\nA,X,3,1\n", {}, "line 1: .*'release'.*--column"),
        ("job,machine,duration,due\nA,X,3,1\n", {}, "line 1: .*'due'.*--column"),
        ("job,machine,length\nA,X,3\n", {}, "line 1: .*--column"),
        ("job,machine,duration\nA,X,3\n,Y,2\n", {}, "line 3: the job is missing"),
        ("job,machine,duration\nA,X,1.5\n", {}, "line 2: .*whole"),
        ("job,op,machine,duration\nA,1,X,3\nA,1,X,4\n", {}, "line 3: .*'X'"),
        ("job,M1,M2,total\nA,1,2,3\n", {}, "line 1: .*'total'"),
        ("job,M1 (h),M2 (min)\nA,1,2\n", {}, "line 1: .*one unit"),
        ("job,machine1,time1,machine2,time2\nA,1,2,0,3\n", {}, "line 1: .*row for each operation"),
        (OPERATIONS, {"problem": "pfsp"}, "line 1: .*one order"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    "text",
    [
        "2 2 3 2\n0 10\n0 10\n1 3 104 0 4 1 2 1 2\n",
        "5 6\n1 2 1\n2 3 -1\n",
        "4 50000\n10 20\n30 15\n",
        "5\n10\n3\n4\n",
        "1 0 0\n2 30 0\n3 45\n",
    ],
)
def test_damaged_files_of_other_kinds_are_not_taken_for_shops(read, text):
    with pytest.raises(InputError) as error:
        read(text)
    assert (
        "jssp" not in str(error.value) and "fjsp" not in str(error.value) and "pfsp" not in str(error.value)
    )


def test_a_matrix_labelled_like_a_shops_columns_is_no_shop(read):
    assert read(",D,P,W\nD,0,1,2\nP,1,0,3\nW,2,3,0\n").problem == "tsp"


@pytest.mark.parametrize("head", ["instance own", "+++++\n\n A 2x2 shop (Table 1, instance 3)"])
def test_one_shop_cut_out_of_or_librarys_file(read, head):
    assert read(f"{head}\n 2 2\n 1 5 0 2\n 0 4 1 3\n+++++").durations.max(axis=1).tolist() == [5, 2, 4, 3]


def test_a_unit_alone_may_title_the_durations(read):
    assert read("job,machine,minutes\nA,Saw,3\nB,Saw,4").durations.tolist() == [[3], [4]]
