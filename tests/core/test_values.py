import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from relam import Count, Fraction, Positive, RelamError
from relam.core.values import Seed, convert


@pytest.mark.parametrize(
    ("value", "annotation", "expected"),
    [
        ("1e6", Count, 1_000_000),
        ("1_000", Count, 1000),
        (np.int32(3), Count, 3),
        (2.0, Count, 2),
        (str(2**70 + 1), Seed, 2**70 + 1),
        (250, Positive, 250.0),
        ("1.755pi", Positive, 1.755 * math.pi),
        ("2 * pi", Positive, 2 * math.pi),
        ("pi", Positive, math.pi),
        (None, Positive | None, None),
        ("False", bool, False),
        ("a1, a3", Sequence[str], ("a1", "a3")),
    ],
)
def test_values_are_read_as_people_type_them(value, annotation, expected):
    converted = convert("x", value, annotation)
    assert converted == expected
    assert type(converted) is type(expected)


@pytest.mark.parametrize(
    ("value", "annotation", "wanted"),
    [
        (-1, Positive, "a number above 0"),
        ("nan", Positive, "a number above 0"),
        ("inf", float, "a number"),
        ("2,5", float, "a number"),
        (True, float, "a number"),
        (None, float, "a number"),
        ([1], float, "a number"),
        (2.5, Count, "a whole number"),
        (1.5, Fraction, "a number above 0 and at most 1"),
        ("maybe", bool, "true or false"),
        (3, str, "text"),
        ("rk5", Literal["rk4", "dopri5"], "one of 'rk4', 'dopri5'"),
    ],
)
def test_a_bad_value_is_told_what_it_must_be(value, annotation, wanted):
    with pytest.raises(RelamError, match=f"x must be {wanted}"):
        convert("x", value, annotation)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_any_float_survives_being_typed(number):
    assert convert("x", repr(number), float) == number
