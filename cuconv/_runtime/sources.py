"""Names kernel instances and reads their source."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cuconv._base.dtypes import CUDA_TYPES, DType
from cuconv._base.symbolic import Size

_PACKAGE = Path(__file__).parents[1]
# An installed package holds the kernels; in a checkout they lie beside it.
KERNEL_ROOT = (_PACKAGE if (_PACKAGE / "kernels_cu").is_dir() else _PACKAGE.parent) / "kernels_cu"

_INCLUDE = re.compile(r'#include "(.+)"')

TemplateArgument: TypeAlias = DType | bool | int | str


class Kernel(NamedTuple):
    """One instance of a kernel template. Each file holds the one kernel that it is named for.

    `generated` is source that follows the file's, and defines types that the instance names.
    """

    path: str
    expression: str
    generated: str = ""
    # A kernel that needs features which later GPUs lack names one, as "90a".
    architecture: str = ""
    fallback: "Kernel | None" = None  # The fallback runs instead if this instance spills much.
    # Whether it waits for earlier kernels itself, by common/dependent_launch.cuh.
    starts_early: bool = False

    @classmethod
    def instance(cls, path: str, *arguments: TemplateArgument) -> "Kernel":
        return cls(path, template(_stem(path), *arguments))

    @classmethod
    def capped(cls, instance: Callable[[int], "Kernel"], tight: int, roomy: int) -> "Kernel":
        """The instance for `tight` blocks an SM, with that for `roomy` as its fallback.

        A tight cap on registers usually pays, but only the assembler knows when it backfires.
        """
        return instance(tight)._replace(fallback=instance(roomy))

    @property
    def source(self) -> str:
        source = read_source(self.path)
        return f'{source}\n#line 1 "generated"\n{self.generated}' if self.generated else source

    @property
    def options(self) -> tuple[str, ...]:
        return ("-std=c++17", *[f"-arch=sm_{self.architecture}"] * bool(self.architecture))

    @property
    def name(self) -> str:
        return _stem(self.path)


def _stem(path: str) -> str:
    return path.rpartition("/")[2].removesuffix(".cu")


def template(name: str, *arguments: TemplateArgument) -> str:
    """The C++ spelling of `cuconv::name<arguments>`."""
    exact = [int(each) if isinstance(each, Size) else each for each in list[Any](arguments)]
    return f"cuconv::{name}<{', '.join(map(_spell, exact))}>"


@lru_cache(maxsize=1024, typed=True)  # A dtype takes microseconds to find its name.
def _spell(argument: TemplateArgument) -> str:
    if isinstance(argument, np.dtype) and argument.names:  # This is of `maybe_missing`.
        return template("MaybeMissing", argument[0], argument.names == ("presence",))
    if isinstance(argument, np.dtype):
        return CUDA_TYPES[argument.name]
    return str(argument).lower() if isinstance(argument, bool) else str(argument)


@cache
def read_source(path: str) -> str:
    """A kernel file with its headers pasted in.

    CuPy keys its disk cache by the source string, and would not notice an edited header.
    """
    return "\n".join(_expand(path, set()))


def _expand(path: str, seen: set[str]) -> list[str]:
    if path in seen:
        return []
    seen.add(path)
    lines = [f'#line 1 "{path}"']
    for number, line in enumerate((KERNEL_ROOT / path).read_text("utf-8").splitlines(), start=1):
        if include := _INCLUDE.match(line):
            lines += [*_expand(include[1], seen), f'#line {number + 1} "{path}"']
        else:
            lines.append("" if line == "#pragma once" else line)
    return lines
