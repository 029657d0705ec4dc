"""Writes a series out as the `Terms` type of volterra/term_sum.cu.

Terms are nested by the factors that they share, as in Horner's rule. Those that differ only by a
delay share their code, in a loop, so a long memory or a narrow band needs little of it.
"""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from cuconv._base.integers import round_up
from cuconv._volterra.loops import MAX_SHAPES, constant_of, loops_of
from cuconv._volterra.series import FILLER, ONE, Codes, Indices, Kind, Series, kind_of, lag_of

_VECTOR = 4  # `Coefficients::kRun`.
_UNROLLED_STATEMENTS = 32


@dataclass(frozen=True, eq=False)
class GeneratedCode:
    series: Series
    source: str
    statements: int  # Multiply-adds in the source, with its loops unrolled as they will be.
    positions: Indices  # Each of the series' terms has its coefficient here.
    size: int

    def slots(self) -> Indices:
        return self.positions

    def factors(self) -> Codes:
        """The term of each coefficient."""
        factors = self.series.factors()
        table = np.full((self.size, factors.shape[1]), FILLER, np.int32)
        table[self.positions] = factors
        return table


@dataclass
class _Node:
    """The sum of the term that ends here, if one does, and of each child times its factor."""

    shape: int | None = None
    children: dict[int, "_Node"] = field(default_factory=dict)


@lru_cache(maxsize=32)
def generated_code(series: Series) -> GeneratedCode | None:
    """None if the code would be too long."""
    loops = loops_of(series)
    if loops is None:
        return None

    positions = np.zeros(series.size, np.intp)
    size, statements = _VECTOR * len(constant_of(series)), 0
    lines = [f"for (T& sum : y.items) sum = {'all.run(0).items[0]' if size else 'T{}'};"]
    for loop in loops:
        body, order = _body(loop.shapes)
        stride = round_up(len(order), _VECTOR)
        positions[loop.terms[:, order]] = (
            size + stride * np.arange(loop.repeats)[:, None] + np.arange(len(order))
        )
        products = sum("nest(" in line for line in body)
        unrolled = min(loop.repeats, max(_UNROLLED_STATEMENTS // products, 1), 8)
        lines += [
            f"#pragma unroll {unrolled}",
            f"for (int i = 0; i < {loop.repeats}; ++i) {{",
            f"  const auto x = window.delayed({loop.delay} + i);",
            f"  const auto c = all.from({size} + {stride} * i);",
            *(f"  {line}" for line in body),
            "}",
        ]
        size += stride * loop.repeats
        statements += products * unrolled
    if statements > MAX_SHAPES:
        return None
    return GeneratedCode(series, _source(lines, series), statements, positions, size)


def _body(shapes: Codes) -> tuple[list[str], list[int]]:
    """The statements that add these terms to `y`, and the terms in the order that they are read."""
    root = _Node()
    for shape, row in enumerate(shapes.tolist()):
        node = root
        # The delay's own sample comes first: it is what most terms share.
        for code in sorted(row, key=lambda code: (-kind_of(code), code)):
            if code != ONE:
                node = node.children.setdefault(code, _Node())
        node.shape = shape

    # Each load is named once. Left to find the repeats itself, the compiler takes many seconds.
    codes = np.unique(shapes[shapes != ONE]).tolist()
    loads = {code: f"x.{Kind(kind_of(code)).name.lower()}({lag_of(code)})" for code in codes}
    lines: list[str] = []
    order: list[int] = []

    def value_of(node: _Node, start: str = "T{}") -> str:
        total = start
        if node.shape is not None:
            run, item = divmod(len(order), _VECTOR)
            if not item:
                lines.append(f"const auto c{run} = c.run({run});")
            total = f"c{run}.items[{item}]"
            order.append(node.shape)
        for code, child in sorted(node.children.items()):
            factor, value = f"f{codes.index(code)}", value_of(child)
            if load := loads.pop(code, None):
                lines.append(f"const auto {factor} = {load};")
            call = f"nest(lanes, {factor}, {value}, {total});"
            total = "y" if node is root else f"v{len(lines)}"
            lines.append(f"{'const auto ' * (node is not root)}{total} = {call}")
        return total

    value_of(root, "y")
    return lines, order


def _source(lines: list[str], series: Series) -> str:
    has_magnitudes = str(Kind.MAGNITUDE in series.kinds).lower()
    return "\n".join(
        [
            "namespace cuconv {",
            "struct Terms {",
            f"  static constexpr bool kHasMagnitudes = {has_magnitudes};",
            "  template <typename T, int kEach, typename Window>",
            "  __device__ __forceinline__ static void sum(",
            "      Lanes<T, kEach>& y, const Window& window, const Coefficients<T>& all) {",
            "    constexpr FirstLanes<kEach> lanes{};",
            *(f"    {line}" for line in lines),
            "  }",
            "};",
            "}  // namespace cuconv",
        ]
    )
