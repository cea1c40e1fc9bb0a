import pytest
from hypothesis import given
from hypothesis import strategies as st

from ordbench.data.building.ranks import make_scale
from ordbench.errors import InputError
from tests.support import advised


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["10", "2", "1"], ("1", "2", "10")),
        (["2.0", "2", "1,0", "-1"], ("-1", "1", "2")),
        (["1E+01", "2", "2.0e0"], ("2", "1E+01")),
        (["1970s", "1930s"], ("1930s", "1970s")),
        (["grade-10", "grade-9"], ("grade-9", "grade-10")),
    ],
)
def test_numbers_order_themselves(labels, names):
    assert make_scale(labels, steps="consecutive").names == names


@pytest.mark.parametrize("labels", [["Mild", "No_DR"], ["2 weeks", "1 year"], ["1,000", "500"]])
def test_other_labels_need_an_order(labels):
    with pytest.raises(InputError, match="--order"):
        make_scale(labels)


@pytest.mark.parametrize(
    ("labels", "code"),
    [
        ([0, 1, 4], "4"),
        ([0, 1, 3, 4], None),
        ([-1, 0, 1, 2], "-1"),
        ([-1, 0, 1, 2, 9], "-1,9"),
        ([*range(21, 61), 101], None),
        ([*range(21, 61), 999], "999"),
    ],
)
def test_uneven_steps_and_codes_are_refused(labels, code):
    with pytest.raises(InputError) as refusal:
        make_scale(map(str, labels))
    assert advised(refusal.value)[0].get("drop") == code
    assert {"steps": "consecutive"} in advised(refusal.value)


@pytest.mark.parametrize(
    "labels", ["0 0.33 0.67 1", "0 0.3333333333333333 0.6666666666666666 1", "-90 -45 0 45", "0 4"]
)
def test_even_steps_may_be_rounded(labels):
    assert make_scale(labels.split()).names == tuple(labels.split())


@given(st.sets(st.integers(1, 99), min_size=1))
def test_numeric_steps_keep_the_distances(ages):
    scale = make_scale(map(str, {0, 1, *ages}), steps="numeric")
    assert all(scale.rank_of[str(age)] == age for age in ages)
    assert scale.names == tuple(map(str, range(max(ages) + 1)))


def test_a_missing_rank_is_named_as_the_others_are():
    assert make_scale(["1930s", "1940s", "1960s"], steps="numeric").names[2] == "1950s"


def test_an_order_may_declare_a_missing_rank():
    declared = make_scale(["0", "1.0", "3"], ["0", "1", "2", "3"])
    assert declared.rank_of == {"0": 0, "1.0": 1, "3": 3}


@pytest.mark.parametrize("order", [["a"], ["a", "b", "a"]])
def test_an_order_has_each_label_once(order):
    with pytest.raises(InputError, match="--order"):
        make_scale(["a", "b"], order)


def test_a_column_of_ids_is_not_taken_for_ranks():
    with pytest.raises(InputError, match="at most 1,000 ranks"):
        make_scale(map(str, range(1001)))


def test_an_order_ignores_case_unless_it_lists_both_spellings():
    assert make_scale(["MILD", "Mild", "bad"], ["mild", "bad"]).rank_of["MILD"] == 0
    assert make_scale(["a", "A"], ["a", "A"]).rank_of == {"a": 0, "A": 1}
