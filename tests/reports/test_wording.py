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
        (-0.000072, "-0.00007"),
        (-1e-17, "+0.000"),
    ],
)
def test_a_small_difference_keeps_one_digit_without_an_exponent(value, written):
    assert signed(value) == written


@given(st.floats(1e-11, 1e6))
def test_a_positive_number_never_looks_like_zero(value):
    assert float(number(value)) > 0
    assert float(number(value)) == pytest.approx(value, abs=0.00051)
    assert "e" not in number(value)
