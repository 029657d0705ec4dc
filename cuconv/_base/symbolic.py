"""Symbolic sizes, with which one run of a call's checks and plans serves arrays of many lengths.

The code is written for ints and is given `Size`s. Their `Tape` records its arithmetic, and records
a *guard* for each comparison. For other lengths that pass the guards, the code would have taken
the same branches, so a replay of the tape gives the numbers that it would have computed.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, TypeAlias, TypeVar

Result = TypeVar("Result")
Values: TypeAlias = tuple[int, ...]


class Tape:
    """Lines of Python that lead from some lengths, and from a `subject`, to some values."""

    values: Values  # A closed tape has those of the call that made it.

    def __init__(self, lengths: Sequence[int] = (), subject: Any = None) -> None:
        self._values: list[int] = []
        self.current: Sequence[int] = self._values  # An executable keeps its latest call's here.
        self.subject: Any = Size(self, "subject", subject)
        self.inputs: list[Any] = [self._size(length) for length in lengths]
        self._lines: dict[str, Size | None] = {}  # An expression and its result, unless a guard.
        self._globals: dict[str, Any] = {}

    def close(self) -> None:
        """From now on its sizes stand for their values. The tape lets go of its subject."""
        self.subject.value = self.subject = None
        self.values = self.current = tuple(self._values)

    @cached_property
    def replay(self) -> Callable[..., Values | None]:
        """`replay(subject, *lengths)` gives the `values` for those, unless they fail a guard."""
        lines = [f"def replay(subject, {', '.join(size.name for size in self.inputs)}):"]
        for text, size in self._lines.items():
            lines.append(f"if not {text}: return" if size is None else f"{size.name} = {text}")
        lines.append(f"return {', '.join(f'v{index}' for index in range(len(self.values)))},")
        exec("\n ".join(lines), self._globals)
        function: Callable[..., Values | None] = self._globals.pop("replay")
        return function

    def computed(self, form: str, value: int, *operands: Any) -> Any:
        """The size that `form` gives for the operands, which is now `value`."""
        if self.subject is None:
            return value
        if (size := self._lines.get(text := form.format(*map(self._name, operands)))) is None:
            size = self._lines[text] = self._size(value)
        return size

    def guard(self, form: str, *operands: Any) -> None:
        if self.subject is not None:
            self._lines[form.format(*map(self._name, operands))] = None

    def called(self, function: Callable[..., int], *operands: Any) -> Any:
        """`function(*operands)` as one step, with no guard for its branches."""
        form = "{}(" + "{}, " * len(operands) + ")"
        return self.computed(form, function(*map(value_of, operands)), function, *operands)

    def expected(self, function: Callable[..., Result], *operands: Any) -> Result:
        """`function(*operands)`, with a guard that it gives an equal result again."""
        result = function(*map(value_of, operands))
        self.guard("{}(" + "{}, " * len(operands) + ") in {}", function, *operands, (result,))
        return result

    def _size(self, value: int) -> "Size":
        self._values.append(value)
        return Size(self, f"v{len(self._values) - 1}", value)

    def _name(self, operand: Any) -> str:
        if type(operand) is Size:
            assert operand.tape is self, "a size has outlived its call"
            return operand.name
        if isinstance(operand, int):
            return f"({operand:d})"
        self._globals[name := f"_{id(operand)}"] = operand
        return name


def _arithmetic(name: str, sign: str, identity: int | None = None) -> tuple[Any, Any]:
    """The method for an operator, and its reflection."""
    function, form = getattr(operator, name), f"{{}} {sign} {{}}"

    def apply(left: Any, right: Any, size: "Size", other: Any) -> Any:
        if not isinstance(other, int | Size):
            return NotImplemented
        if type(other) is int and other == identity and (other is right or sign in "+*"):
            return size
        return size.tape.computed(form, function(value_of(left), value_of(right)), left, right)

    return lambda a, b: apply(a, b, a, b), lambda a, b: apply(b, a, a, b)


def _comparison(name: str, sign: str, opposite: str) -> Any:
    function, forms = getattr(operator, name), (f"{{}} {opposite} {{}}", f"{{}} {sign} {{}}")

    def method(self: "Size", other: Any) -> Any:
        if not isinstance(other, int | Size):
            return NotImplemented
        self.tape.guard(forms[holds := function(self.value, value_of(other))], self, other)
        return holds

    return method


class Size:
    """An int on a tape. `int(size)` and its text guard its exact value, but its `repr` does not.

    It has no hash, since a cache would hand it to a later call, whose tape knows nothing of it.
    """

    __slots__ = ("name", "tape", "value")
    __hash__ = __array_ufunc__ = None  # type: ignore[assignment]

    def __init__(self, tape: Tape, name: str, value: int) -> None:
        self.tape, self.name, self.value = tape, name, value

    @property
    def index(self) -> int:
        """Its place among the tape's values."""
        return int(self.name[1:])

    def __repr__(self) -> str:
        return repr(self.value)

    def __str__(self) -> str:
        return format(self)

    def __format__(self, style: str) -> str:
        return format(int(self), style)

    def __index__(self) -> int:
        self.tape.guard("{} == {}", self, self.value)
        return self.value

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return self.tape.called(abs, self)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def bit_length(self) -> Any:
        return self.tape.called(int.bit_length, self)

    __add__, __radd__ = _arithmetic("add", "+", 0)
    __sub__, __rsub__ = _arithmetic("sub", "-", 0)
    __mul__, __rmul__ = _arithmetic("mul", "*", 1)
    __floordiv__, __rfloordiv__ = _arithmetic("floordiv", "//", 1)
    __mod__, __rmod__ = _arithmetic("mod", "%")
    __lshift__, __rlshift__ = _arithmetic("lshift", "<<", 0)
    __eq__, __ne__ = _comparison("eq", "==", "!="), _comparison("ne", "!=", "==")
    __lt__, __ge__ = _comparison("lt", "<", ">="), _comparison("ge", ">=", "<")
    __gt__, __le__ = _comparison("gt", ">", "<="), _comparison("le", "<=", ">")


def value_of(number: Any) -> Any:
    """An int, or a size's value in the call that made its tape. This adds no guard."""
    return number.value if type(number) is Size else number


def reader(numbers: Sequence[Any]) -> Callable[[Values], Any]:
    """A function that takes the values of a replay to a tuple of these sizes and ints."""
    tape = next((number.tape for number in numbers if type(number) is Size), None)
    if tape is None:
        constants = tuple(numbers)
        return lambda values: constants
    places = [(n if type(n) is Size else tape.computed("{}", n, n)).index for n in numbers]
    if len(places) == 1:  # With a single index, `itemgetter` gives no tuple.
        return operator.itemgetter(slice(places[0], places[0] + 1))
    return operator.itemgetter(*places)


def one_step(function: Callable[..., int]) -> Callable[..., int]:
    """A pure function of ints that a tape records whole, with no guard for its branches."""

    def apply(*numbers: Any) -> Any:
        for number in numbers:
            if type(number) is Size:
                return number.tape.called(function, *numbers)
        return function(*numbers)

    return apply


# `min` and `max` add a guard, and a program is made anew for lengths on its other side.
smaller, larger, _gcd = one_step(min), one_step(max), one_step(math.gcd)


def gcd(*numbers: int) -> int:
    """An alignment. This guards only the result, where `math.gcd` would guard each number."""
    return int(_gcd(*numbers))


def fixed(value: Result) -> Result:
    """A copy of nested tuples and dataclasses with `int(size)` for each size."""
    copy: Result = _with_each(Size, int, value)
    return copy


def decided(function: Callable[..., Result], *arguments: Any) -> Result:
    """The result of a pure function that needs true ints, such as a search. It is remembered.

    The arguments may hold sizes as for `fixed`. Lengths that give an equal result pass the guard.
    """
    sizes: list[Size] = []
    step = _remembered(function, _with_each(Size, lambda n: sizes.append(n) or ..., arguments))  # type: ignore[func-returns-value]
    result: Result = sizes[0].tape.expected(step, *sizes) if sizes else step()
    return result


@lru_cache(maxsize=1024)
def _remembered(function: Callable[..., Any], arguments: Any) -> Callable[..., Any]:
    """The function of the numbers that are missing from the arguments."""

    @lru_cache(maxsize=1024)
    def step(*numbers: int) -> Any:
        given = iter(numbers)
        return function(*_with_each(type(...), lambda _: next(given), arguments))

    return step


forget_decisions = _remembered.cache_clear


def _with_each(kind: type, change: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is kind:
        return change(value)
    if isinstance(value, tuple):
        items = [_with_each(kind, change, item) for item in value]
        return value if all(map(operator.is_, items, value)) else tuple.__new__(type(value), items)
    if is_dataclass(value) and not isinstance(value, type):
        old = {field.name: getattr(value, field.name) for field in fields(value)}
        new = {name: _with_each(kind, change, item) for name, item in old.items()}
        return (
            value if all(map(operator.is_, new.values(), old.values())) else replace(value, **new)
        )
    return value
