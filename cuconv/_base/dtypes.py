"""The dtypes that kernels know, and how they combine."""

from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

DType: TypeAlias = np.dtype[Any]

# The keys are names, because bfloat16 comes from ml_dtypes, which need not be installed.
CUDA_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned",
    "uint64": "unsigned long long",
    "float16": "cuconv::Half",
    "bfloat16": "cuconv::BFloat16",
    "float32": "float",
    "float64": "double",
    "complex64": "cuconv::Complex<float>",
    "complex128": "cuconv::Complex<double>",
}

PRECISIONS = ("fp32", "tf32")  # These are the choices for products of float32 operands.

BYTE: DType = np.dtype(np.uint8)
INT8: DType = np.dtype(np.int8)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
UINT64: DType = np.dtype(np.uint64)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)


@lru_cache(maxsize=256)
def name_of(dtype: DType) -> str:
    """NumPy takes microseconds to find a name, and each new shape asks for several."""
    return dtype.name


def check_dtype(name: str, dtype: DType, *, on_gpu: bool) -> None:
    """Refuse an argument whose dtype cannot be convolved where the call runs."""
    if name_of(dtype) in CUDA_TYPES:
        return
    if dtype.kind not in "fcO":
        raise ValueError(
            f"{name} has dtype {dtype}, which is not a number. Convert it to a numeric dtype."
        )
    if on_gpu:
        raise TypeError(
            f"{name} has dtype {dtype}, which a GPU cannot hold. Convert it to float64 or "
            "complex128, or pass host arrays only."
        )


def is_exact(dtype: DType) -> bool:
    """Whether this is bool or an integer."""
    return dtype.kind in "biu"


def is_half(dtype: DType) -> bool:
    return name_of(dtype) in ("float16", "bfloat16")


def is_float(dtype: DType) -> bool:
    """Whether this is a real float that a GPU can hold."""
    return is_half(dtype) or name_of(dtype) in ("float32", "float64")


def result_dtype(first: DType, second: DType) -> DType:
    """NumPy's promotion, in native byte order. Beside another dtype, bfloat16 counts as float32."""
    if first != second:
        first, second = (FLOAT32 if name_of(d) == "bfloat16" else d for d in (first, second))
    return np.result_type(first, second)


def transform_dtype(*dtypes: DType) -> DType:
    """The dtype in which an FFT takes these operands: integers count as float64."""
    return np.result_type(
        *(FLOAT32 if is_half(d) else d if d.kind in "fc" else FLOAT64 for d in dtypes)
    )


def sum_dtype(result: DType) -> DType:
    """The dtype in which kernels add up products. Unsigned sums wrap as NumPy's integers do."""
    if not is_exact(result):
        return transform_dtype(result)
    return np.dtype(np.uint64 if result.itemsize == 8 else np.uint32)


def real_dtype(dtype: DType) -> DType:
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def complex_dtype(dtype: DType) -> DType:
    return np.result_type(dtype, np.complex64)


def wide_dtype(dtype: DType) -> DType:
    """Double precision, real or complex."""
    return np.result_type(transform_dtype(dtype), FLOAT64)


def maybe_missing(dtype: DType, as_presence: bool) -> DType:
    """`MaybeMissing` of common/types.cuh."""
    return np.dtype([("presence" if as_presence else "sample", dtype)])


def keeps_digits(taps: NDArray[Any], dtype: DType) -> bool:
    """Whether taps that cuconv has derived lie well within the dtype's range."""
    limits = np.finfo(dtype)
    return bool(limits.tiny / limits.eps <= abs(taps).max() <= limits.max)
