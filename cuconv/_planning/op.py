"""`Op`, which is all that the shared path of a call needs to know of one operation."""

import weakref
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from cuconv._base.dtypes import DType, is_exact, is_half
from cuconv._base.spec import Array, ArraySpec
from cuconv._base.symbolic import decided, forget_decisions
from cuconv._interop.adapter import HOST, Keeper, Origin
from cuconv._interop.arrays import as_array
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._runtime.executable import KeepWorkspace

Outputs: TypeAlias = tuple[ArraySpec | None, ...]

_OPS: "weakref.WeakSet[Op]" = weakref.WeakSet()


class Op(Keeper):
    """One operation or gradient. A public object that keeps tables has an instance of its own.

    Each method gets one argument for each of the call's arrays, which is None for an absent one.
    """

    names: Sequence[str]  # Errors call the arrays by these names.
    remedy = "Check its arguments, or split the input"  # Too large a result gets this advice.
    kept_calls = 1024
    # For a GPU, `check` and `bind` take these inputs' shapes and strides as symbolic sizes.
    varying: Sequence[int] = ()
    # An op that sets this reuses its workspaces, instead of allocating one in each call.
    keep_workspace: KeepWorkspace | None = None

    def __init__(self, origin: Origin = HOST) -> None:
        self._origin = origin
        self.calls: OrderedDict[Hashable, Any] = OrderedDict()
        self.bindings: OrderedDict[Hashable, Any] = OrderedDict()
        _OPS.add(self)

    def varying_keys(self, count: int, has_out: bool) -> Sequence[int]:
        """The arrays of a call that have symbolic sizes. Any `out` is the last of `count`."""
        return (*self.varying, count - 1) if has_out and self.varying else self.varying

    def as_arrays(self, values: Sequence[Any]) -> list[Array]:
        """The caller's values, such as lists, as arrays."""
        pairs = zip(self.names, values, strict=False)
        return [value if value is None else as_array(name, value)[0] for name, value in pairs]

    def check(self, options: Any, device: Device | None, *specs: Any) -> tuple[Any, Outputs]:
        """Raise if the call is wrong, or else state its problem and its results' layout.

        Any sizes follow the specs. It does no work on `device`, which is None on the host.
        """
        raise NotImplementedError

    def host(self, problem: Any, outputs: Any, *arrays: Any) -> Any:
        """Compute the results on the CPU. Some have elements."""
        raise NotImplementedError

    def bind(self, build: Builder, problem: Any, *buffers: Any) -> None:
        """Add the steps. The buffers are the inputs, and then the outputs.

        Every array is aligned, and no output overlaps an input.
        """
        raise NotImplementedError


def keep(cache: OrderedDict[Hashable, Any], key: Hashable, value: Any, most: int) -> None:
    cache.pop(key, None)  # An entry that is renewed must be the last to go.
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


def planned(planner: Any, *arguments: Any) -> Any:
    """`planner.choose(*arguments)`. Objects and calls that pose the same problem share a search."""
    return decided(search, planner, *arguments)


@lru_cache(maxsize=1024)
def search(planner: Any, *arguments: Hashable) -> Any:
    return planner.choose(*arguments)


def forget_plans() -> None:
    """Empty the caches. Plans own no GPU memory that is in use, so this is safe at any time."""
    search.cache_clear()
    forget_decisions()
    for op in list(_OPS):
        op.calls.clear()
        op.bindings.clear()
