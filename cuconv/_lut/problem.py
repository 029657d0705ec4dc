"""Checks the arguments of a lookup layer once, and states its problem."""

from dataclasses import dataclass, replace

from cuconv._base.dtypes import INT8, INT32, INT64, DType, is_float
from cuconv._base.spec import ArraySpec
from cuconv._layers import problem as layers
from cuconv._layers.problem import Options
from cuconv._lut.encoding import Encoding, default_name


@dataclass(frozen=True, slots=True)
class Problem:
    """A lookup layer whose arguments have been checked."""

    layer: layers.Problem  # The layer has the dtypes of this call.
    x_encoding: Encoding
    weight_encoding: Encoding
    entry_dtype: DType

    @property
    def has_signs(self) -> bool:
        return self.x_encoding.by_magnitude or self.weight_encoding.by_magnitude

    @property
    def planes(self) -> int:
        """The 16-bit planes into which the table is split."""
        return 2 if self.entry_dtype.itemsize == 4 else 1


def state_problem(
    x: ArraySpec,
    weight: ArraySpec,
    bias: ArraySpec | None,
    table: ArraySpec,
    names: tuple[str, str] | None,
    options: Options,
) -> Problem:
    """Raise if the call is wrong. The table is known to be right, and `options` are checked."""
    x_dtype, weight_dtype = x.dtype.newbyteorder("="), weight.dtype.newbyteorder("=")
    _check_dtypes(x_dtype, weight_dtype, bias and bias.dtype)
    names = names or (default_name("x", x_dtype), default_name("weight", weight_dtype))
    layer = layers.state_problem(*as_layer(x, weight, bias), options)
    layer = replace(
        layer,
        sweeps=tuple(sweep._replace(n=max(sweep.n, 1)) for sweep in layer.sweeps),
        x_dtype=x_dtype,
        weight_dtype=weight_dtype,
        dtype=result_dtype(x_dtype),
    )
    x_encoding, weight_encoding = (Encoding(name, table.shape[0]) for name in names)
    return Problem(layer, x_encoding, weight_encoding, table.dtype)


def as_layer(
    x: ArraySpec, weight: ArraySpec, bias: ArraySpec | None
) -> tuple[ArraySpec, ArraySpec, ArraySpec | None]:
    """The operands in dtypes that a dense layer takes, so that it can check their shapes."""
    return x._replace(dtype=INT8), weight._replace(dtype=INT8), bias and bias._replace(dtype=INT32)


def result_dtype(x_dtype: DType) -> DType:
    return INT64 if x_dtype.kind in "iu" else x_dtype.newbyteorder("=")


def _check_dtypes(x: DType, weight: DType, bias: DType | None) -> None:
    for name, dtype in ("x", x), ("weight", weight), ("bias", x if bias is None else bias):
        if not (dtype.kind in "iu" or is_float(dtype)):
            raise TypeError(
                f"{name} has dtype {dtype}. Convert it to an integer dtype, or to a real float one "
                "of at most double precision."
            )
    if is_float(x) != is_float(weight):
        raise TypeError(
            f"x has dtype {x}, but weight has dtype {weight}. Pass both as integers, or both as "
            "floats with inv_scale."
        )
    if bias is not None and is_float(bias) and not is_float(x):
        raise TypeError(f"bias has dtype {bias}, but integer operands need an integer bias.")
