"""Symbolic sizes, with which one run of a plan's code serves arrays of many lengths.

The code is written for ints and is given `Size`s. Their `Tape` records its arithmetic, and records
a *guard* for each comparison. For other lengths that pass the guards, the code would have taken
the same branches, so a replay of the tape gives the numbers that it would have computed.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

_Binary: TypeAlias = Callable[[int, int], Any]


class Tape:
    """`values` has the inputs and then all that was computed, for the lengths now in use."""

    def __init__(self, lengths: Sequence[int]) -> None:
        self.values, self.is_open = list(lengths), True
        self.inputs: list[Any] = [Size(self, index) for index in range(len(lengths))]
        # A step has a function, the places of its operands and that of its result, unless a guard.
        self._steps: dict[tuple[_Binary, int, int], int | None] = {}
        self._constants: dict[int, int] = {}
        self._start: list[int] = []

    def close(self) -> None:
        self.is_open, self._start = False, self.values[len(self.inputs) :]

    def replay(self, lengths: list[int]) -> list[int] | None:
        """The `values` for these lengths, unless they fail a guard."""
        values = lengths + self._start
        for (function, left, right), target in self._steps.items():
            if target is not None:
                values[target] = function(values[left], values[right])
            elif not function(values[left], values[right]):
                return None
        return values

    def computed(self, function: _Binary, left: Any, right: Any) -> "Size":
        step = function, self._place(left), self._place(right)
        if (index := self._steps.get(step)) is None:
            self.values.append(function(value_of(left), value_of(right)))
            index = self._steps[step] = len(self.values) - 1
        return Size(self, index)

    def guard(self, test: _Binary, opposite: _Binary, left: Any, right: Any) -> bool:
        holds: bool = test(value_of(left), value_of(right))
        self._steps[test if holds else opposite, self._place(left), self._place(right)] = None
        return holds

    def _place(self, operand: Any) -> int:
        assert self.is_open, "a size has outlived the making of its program"
        if type(operand) is Size:
            assert operand.tape is self
            return operand.index
        if operand not in self._constants:
            self._constants[operand] = len(self.values)
            self.values.append(operand)
        return self._constants[operand]


def _arithmetic(function: _Binary, identity: int | None = None, is_reflected: bool = False) -> Any:
    def method(self: "Size", other: Any) -> Any:
        if not isinstance(other, int | Size):
            return NotImplemented
        if type(other) is int and other == identity:
            return self
        return self.tape.computed(function, *((other, self) if is_reflected else (self, other)))

    return method


def _comparison(test: _Binary, opposite: _Binary) -> Any:
    def method(self: "Size", other: Any) -> Any:
        if not isinstance(other, int | Size):
            return NotImplemented
        return self.tape.guard(test, opposite, self, other)

    return method


class Size:
    """An int on a tape. `int(size)` guards its exact value.

    It has no hash, since a cache would hand it to a later call, whose tape knows nothing of it.
    """

    __slots__ = ("index", "tape")
    __hash__ = __array_ufunc__ = None  # type: ignore[assignment]

    def __init__(self, tape: Tape, index: int) -> None:
        self.tape, self.index = tape, index

    def __repr__(self) -> str:
        return f"Size({value_of(self)})"

    def __index__(self) -> int:
        self.tape.guard(operator.eq, operator.ne, self, value := value_of(self))
        return value

    def __bool__(self) -> bool:
        return self.tape.guard(operator.ne, operator.eq, self, 0)

    def __neg__(self) -> "Size":
        return self.tape.computed(operator.sub, 0, self)

    def __abs__(self) -> "Size":
        return self.tape.computed(max, self, -self)

    def bit_length(self) -> "Size":
        return self.tape.computed(_bit_length, self, self)

    __add__ = __radd__ = _arithmetic(operator.add, 0)
    __mul__ = __rmul__ = _arithmetic(operator.mul, 1)
    __sub__, __rsub__ = _arithmetic(operator.sub, 0), _arithmetic(operator.sub, None, True)
    __floordiv__ = _arithmetic(operator.floordiv, 1)
    __rfloordiv__ = _arithmetic(operator.floordiv, None, True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, None, True)
    __rlshift__ = _arithmetic(operator.lshift, None, True)
    __eq__, __ne__ = _comparison(operator.eq, operator.ne), _comparison(operator.ne, operator.eq)
    __lt__, __ge__ = _comparison(operator.lt, operator.ge), _comparison(operator.ge, operator.lt)
    __gt__, __le__ = _comparison(operator.gt, operator.le), _comparison(operator.le, operator.gt)


def _bit_length(value: int, _: int) -> int:
    return value.bit_length()


def value_of(number: Any, values: Sequence[int] = ()) -> int:
    """An int, or a size's value after a replay or else as its tape stands. This adds no guard."""
    value: int = (values or number.tape.values)[number.index] if type(number) is Size else number
    return value


def one_step(function: _Binary) -> Callable[[int, int], int]:
    """A pure function of two ints that a tape records whole, with no guard for its branches."""

    def apply(left: Any, right: Any) -> Any:
        if type(left) is Size or type(right) is Size:
            return (left if type(left) is Size else right).tape.computed(function, left, right)
        return function(left, right)

    return apply


# `min` and `max` add a guard, and a program is made anew for lengths on its other side.
smaller, larger = one_step(min), one_step(max)
