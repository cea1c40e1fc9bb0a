from collections import Counter

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from ordbench.data.ranks import make_scale
from ordbench.data.splits import complete_splits, straddling
from ordbench.errors import InputError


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
    assert make_scale(labels).names == names


@pytest.mark.parametrize("labels", [["Mild", "No_DR"], ["2 weeks", "1 year"], ["1,000", "500"]])
def test_other_labels_need_an_order(labels):
    with pytest.raises(InputError, match="--order"):
        make_scale(labels)


def test_uneven_steps_warn_unless_the_missing_rank_is_declared():
    assert make_scale(["0", "1", "3"]).warnings
    declared = make_scale(["0", "1.0", "3"], ["0", "1", "2", "3"])
    assert (declared.rank_of, declared.warnings) == ({"0": 0, "1.0": 1, "3": 3}, ())


@pytest.mark.parametrize("order", [["a"], ["a", "b", "a"]])
def test_an_order_has_each_label_once(order):
    with pytest.raises(InputError, match="--order"):
        make_scale(["a", "b"], order)


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 60), st.integers(0, 300)), max_size=80),
    st.integers(0, 9),
)
def test_no_group_and_no_copy_is_parted_and_no_split_is_empty(images, seed):
    assume(images)
    loners = [(0, -n, -n) for n in (1, 2)]
    ranks, groups, pixels = zip(*images, *loners, strict=True)
    groups, pixels = list(map(str, groups)), list(map(str, pixels))
    splits = complete_splits(["train"] * len(ranks), ranks, groups, pixels, seed)
    assert not straddling(groups, splits)
    assert not straddling(pixels, splits)
    assert set(splits) == {"train", "val", "test"}


def test_splits_are_stratified_and_follow_the_seed():
    ranks, ids = [0] * 900 + [1] * 90 + [2] * 10, list(map(str, range(1000)))
    first, again, other = (complete_splits(["train"] * 1000, ranks, ids, ids, s) for s in (0, 0, 1))
    counts = Counter(zip(first, ranks, strict=True))
    assert [counts["test", rank] for rank in range(3)] == [180, 18, 2]
    assert [counts["val", rank] for rank in range(3)] == [90, 9, 1]
    assert first == again != other


def test_validation_comes_out_of_training_alone():
    ids = list(map(str, range(50)))
    splits = complete_splits(["train"] * 40 + ["test"] * 10, [0, 1] * 25, ids, ids, 0)
    assert Counter(splits[:40]) == {"train": 36, "val": 4}
    assert splits[40:] == ["test"] * 10


def test_too_few_groups_are_refused():
    with pytest.raises(InputError, match="3 splits from 2 groups"):
        complete_splits(["train"] * 3, [0, 1, 1], ["a", "a", "b"], ["x", "y", "z"], 0)
