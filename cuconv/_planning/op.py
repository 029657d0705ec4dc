"""`Op`, which is all that the shared path of a call needs to know of one operation."""

import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from cuconv._base.dtypes import DType, is_exact, is_half
from cuconv._base.spec import Array, ArraySpec
from cuconv._interop.adapter import HOST, Keeper, Origin
from cuconv._interop.arrays import as_array
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Allocate, Device, Stream
from cuconv._runtime.executable import Executable
from cuconv._runtime.memory import Table

Outputs: TypeAlias = tuple[ArraySpec | None, ...]

_OPS: "weakref.WeakSet[Op]" = weakref.WeakSet()


class Choice(NamedTuple):
    """How a GPU runs a problem. Calls with the same `config` may share one executable."""

    config: Any
    sizes: tuple[int, ...] = ()  # Numbers besides the arrays' own that change from call to call.
    tables: Sequence[Table] = ()  # Further operands, of any lengths.


class Op(Keeper):
    """One operation or gradient. A public object that keeps tables has an instance of its own.

    Each method gets one argument for each of the call's arrays, which is None for an absent one.
    """

    names: Sequence[str]  # Errors call the arrays by these names.
    remedy = "Check its arguments, or split the input"  # Too large a result gets this advice.
    kept_calls = 1024
    # The inputs and outputs whose shapes and strides `bind` takes as symbolic sizes.
    varying: Sequence[int] = ()
    # An op that sets this reuses its workspaces, instead of allocating one in each call.
    keep_workspace: Callable[[Allocate, Stream], tuple[Array, int]] | None = None

    def __init__(self, origin: Origin = HOST) -> None:
        self._origin = origin
        self.calls: OrderedDict[Hashable, Any] = OrderedDict()
        self.executables: OrderedDict[Hashable, tuple[Executable, ...]] = OrderedDict()
        _OPS.add(self)

    def as_arrays(self, values: Sequence[Any]) -> list[Array]:
        """The caller's values, such as lists, as arrays."""
        pairs = zip(self.names, values, strict=False)
        return [value if value is None else as_array(name, value)[0] for name, value in pairs]

    def check(self, options: Any, device: Device | None, *specs: Any) -> tuple[Any, Outputs]:
        """Raise if the call is wrong, or else state its problem and its results' layout.

        It does no work on `device`, which is None for a call on the host.
        """
        raise NotImplementedError

    def host(self, problem: Any, outputs: Any, *arrays: Any) -> Any:
        """Compute the results on the CPU. Some have elements."""
        raise NotImplementedError

    def choose(self, problem: Any, device: Device, *specs: Any) -> Choice:
        """Part the problem from its lengths. The specs are those of the inputs and the outputs."""
        return Choice(problem)

    def bind(self, build: Builder, config: Any, *operands: Any) -> None:
        """Add the steps. The operands are the inputs, the outputs, the tables and the sizes.

        Every array is aligned, and no output overlaps an input.
        """
        raise NotImplementedError


def keep(cache: OrderedDict[Hashable, Any], key: Hashable, value: Any, most: int) -> None:
    cache[key] = value
    if len(cache) > most:
        cache.popitem(last=False)


def as_parameter(name: str, value: Any, dtype: DType) -> Array:
    """`as_array`, but a list has no dtype of its own, and takes `dtype` if its values suit that."""
    if value is None:
        return None
    array, _ = as_array(name, value)
    if isinstance(value, list | tuple) and array.dtype.kind in "ifc":
        if is_exact(dtype):
            suits = array.dtype.kind == "i" and (array.astype(dtype) == array).all()
        else:
            suits = is_half(dtype) or dtype.kind in "fc"
            suits &= array.dtype.kind != "c" or dtype.kind == "c"
        if suits:
            return array.astype(dtype)
    return array


@lru_cache(maxsize=1024)
def planned(planner: Any, *arguments: Hashable) -> Any:
    """`planner.choose(*arguments)`. Objects and calls that pose the same problem share a search."""
    return planner.choose(*arguments)


def forget_plans() -> None:
    """Empty the caches. Plans own no GPU memory that is in use, so this is safe at any time."""
    planned.cache_clear()
    for op in list(_OPS):
        op.calls.clear()
        op.executables.clear()
