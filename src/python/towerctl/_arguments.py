"""Checks of a user's arguments, whose errors name the argument."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

Choices = int | Sequence[int]


def whole(name: str, value: Any, lowest: int, highest: int | None = None) -> int:
    """Also takes NumPy's and PyTorch's integers."""
    try:
        number = operator.index(value)
    except TypeError:
        number = None
    if number is None or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if number < lowest or (highest is not None and number > highest):
        bounds = f"at least {lowest}" if highest is None else f"from {lowest} to {highest}"
        raise ValueError(f"{name} must be {bounds}, not {number}")
    return number


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or np.ndim(value) > 0


def choices(name: str, value: Any, highest: int) -> Sequence[int]:
    """One number from 0 to `highest`, or several to draw from."""
    if not is_list(value):
        return [whole(name, value, 0, highest)]
    if len(value) == 0:
        raise ValueError(f"{name} must not be empty")
    if isinstance(value, range):
        for end in value[0], value[-1]:
            whole(name, end, 0, highest)
        return value
    return [whole(name, item, 0, highest) for item in value]


def one_each(name: str, value: Any, count: int) -> list[Any]:
    """One value for all of `count` environments, or a list with one for each."""
    if not is_list(value):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} has {len(value)} values, and there are {count} environments")
    return list(value)
