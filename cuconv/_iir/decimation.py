"""`decimate`'s filters. One with feedback is a recursive filter, and one without a resampling."""

from functools import lru_cache
from typing import Any

from cuconv._base.dtypes import FLOAT64, DType, is_half, real_dtype
from cuconv._base.integers import ceil_div
from cuconv._base.lazy import load
from cuconv._base.spec import ArraySpec, HostArray
from cuconv._iir.coefficients import KEPT_FILTERS, Coefficients, as_coefficients
from cuconv._iir.problem import Problem, filtered_axis, state_forward, state_padded
from cuconv._planning.op import Op, Outputs
from cuconv._resample.op import RESAMPLING
from cuconv._resample.problem import state_upfirdn
from cuconv._runtime.builder import Builder
from cuconv._runtime.device import Device
from cuconv._runtime.memory import Table

_RIPPLE, _CUTOFF = 0.05, 0.8  # These are SciPy's, in dB and in the new Nyquist frequency.


def as_design(system: Any) -> tuple[str, Coefficients]:
    """The `ftype` and the coefficients that SciPy takes from a `dlti`."""
    scipy = load("scipy.signal")
    if not isinstance(system, scipy.dlti):
        raise ValueError(f"invalid ftype {system!r}. Pass 'iir', 'fir' or a scipy.signal.dlti.")
    roots = system.to_zpk()
    if len(roots.poles) and not (roots.poles.imag.any() or roots.gain.imag):
        return "iir", as_coefficients(sos=scipy.zpk2sos(roots.zeros, roots.poles, roots.gain))[0]
    ratio = system.to_tf()
    return "iir" if len(roots.poles) else "fir", as_coefficients(b=ratio.num, a=ratio.den)[0]


def _precision(x: DType) -> DType:
    """SciPy rounds the filters that it designs to this dtype."""
    return real_dtype(x).newbyteorder("=") if x.kind in "fc" and not is_half(x) else FLOAT64


@lru_cache(KEPT_FILTERS)
def _recursive(design: Coefficients | int, q: int, dtype: DType) -> Coefficients:
    if isinstance(design, int):
        design = Coefficients(
            load("scipy.signal").cheby1(design, _RIPPLE, _CUTOFF / q, output="sos")
        )
    return Coefficients(design.arrays[0].astype(dtype)) if design.is_sos else design


def state_decimation(
    x: ArraySpec, zi: None, on_gpu: bool, design: Any, q: int, axis: int, zero_phase: bool
) -> Problem:
    """The design is a filter, or the order of one."""
    state = state_padded if zero_phase else state_forward
    return state(x, zi, on_gpu, _recursive(design, q, _precision(x.dtype)), axis)._replace(step=q)


@lru_cache(KEPT_FILTERS)
def _taps(design: Coefficients | int, q: int, dtype: DType) -> Table:
    if isinstance(design, int):
        return Table.of(load("scipy.signal").firwin(design + 1, 1 / q).astype(dtype))
    return Table.of(design.b[0] / design.a[0, 0])


class _FirDecimation(Op):
    """The options are the last four arguments of `state_decimation`."""

    names, varying = ("x",), (0,)

    def check(self, options: Any, device: Device | None, x: ArraySpec) -> tuple[Any, Outputs]:
        design, q, axis, zero_phase = options
        axis, h = filtered_axis(x, axis, device is not None), _taps(design, q, _precision(x.dtype))
        sizes = ceil_div(x.shape[axis], q), (len(h) - 1) // 2 * zero_phase
        problem = state_upfirdn(h.spec, x, 1, q, axis, "constant", 0)
        problem, outputs = RESAMPLING.check(problem, device, x, h.spec, *sizes)
        return (problem, h), outputs

    def host(self, problem: Any, outputs: Outputs, x: HostArray) -> HostArray:
        return RESAMPLING.host(problem[0], outputs, x, problem[1].host)

    def bind(self, build: Builder, problem: Any, *buffers: Any) -> None:
        RESAMPLING.bind(build, problem[0], buffers[0], problem[1], buffers[1])


FIR_DECIMATION = _FirDecimation()
