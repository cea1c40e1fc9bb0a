"""Numbers are written as a paper's table has them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ordbench.reports.wording import number, signed


@pytest.mark.parametrize(
    ("value", "written"),
    [
        (0.12345, "+0.123"),
        (0.00049, "+0.0005"),
        (0.000097, "+0.0001"),
        (-0.000072, "-0.0001"),
        (-0.000001, "0.000"),
        (-0.0, "0.000"),
        (1e-17, "0.000"),
    ],
)
def test_a_small_difference_gets_a_fourth_decimal_and_zero_no_sign(value, written):
    assert signed(value) == written


@given(st.floats(0.00006, 1e6))
def test_a_positive_number_never_looks_like_zero(value):
    assert float(number(value)) > 0
    assert float(number(value)) == pytest.approx(value, abs=0.00051)
    assert "e" not in number(value)


@given(st.floats(-0.001, 0.001))
def test_no_number_is_a_signed_zero_or_has_over_four_decimals(value):
    assert signed(value) == "0.000" or float(signed(value)) != 0
    assert len(signed(value).partition(".")[2]) <= 4


def test_a_huge_number_stays_short():
    assert (number(43376635.2), signed(43376635.2)) == ("4.3e+07", "+4.3e+07")
