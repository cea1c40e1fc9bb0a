"""One matcher of image names serves `shard`, `compare` and `--metadata`."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ordbench
from ordbench.data.image_names import NameIndex
from ordbench.errors import InputError
from tests.support import FIXTURES

PREDICTIONS = pd.read_csv(FIXTURES / "golden" / "predictions.csv", dtype={"image": str})
PATHS = st.lists(st.sampled_from(["a", "b", "c"]), min_size=1, max_size=4).map("/".join)


@settings(derandomize=True)
@given(st.sets(PATHS, max_size=8), PATHS)
def test_the_names_that_agree_longest_match(names, asked):
    def agreement(name):
        shorter, longer = sorted((name, asked), key=len)
        return len(shorter) if f"/{longer}".endswith(f"/{shorter}") else 0

    longest = max(map(agreement, names), default=0)
    expected = {name for name in names if agreement(name) == longest > 0}
    assert set(NameIndex((name, name) for name in names).matches(f"{asked}.png")) == expected


def test_only_folders_of_another_machine_are_dropped_from_a_files_name():
    files = NameIndex([("train/1.png", 1), ("test/2.png", 2)], are_all_files=True)
    assert files.matches(r"D:\scans\1.png") == [1]
    assert files.matches("test/1.png") == []


def compared(mine, theirs):
    is_theirs = PREDICTIONS.method == "softmax"
    images = PREDICTIONS.image.map(theirs.format).where(
        is_theirs, PREDICTIONS.image.map(mine.format)
    )
    return ordbench.compare(PREDICTIONS.assign(image=images), baseline="softmax", figures=False)


def test_compare_pairs_images_whose_names_differ_by_folders_or_extension():
    plain = compared("{}", "{}").pairwise
    pd.testing.assert_frame_equal(compared("{}", r"C:\Data\test\{}.PNG").pairwise, plain)


def test_compare_does_not_pair_images_of_other_folders():
    with pytest.raises(InputError, match="need the same images"):
        compared("val/{}.png", "test/{}.png")
