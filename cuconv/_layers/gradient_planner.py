"""Chooses how a GPU sums the gradient of a forward layer's weights. Pure.

In the geometry, y stands for the output's gradient and the weights for theirs.
"""

import math
from typing import TypeAlias

from cuconv._base.symbolic import larger
from cuconv._layers.algorithms import gradient_direct, gradient_gemm, gradient_im2col
from cuconv._layers.algorithms.convolution import as_signals
from cuconv._layers.geometry import Geometry
from cuconv._primitives.wgrad_gemm import check_count
from cuconv._runtime.device import Limits
from cuconv._signal.algorithms.spectral_gradient import SpectralPlan, spectral_plan

Plan: TypeAlias = (
    gradient_gemm.Plan | gradient_im2col.Im2colPlan | gradient_direct.DirectPlan | SpectralPlan
)


def choose(geometry: Geometry, limits: Limits) -> Plan:
    x, g = gradient_gemm.operands(geometry)
    check_count(math.prod(axis.positions for axis in g.axes), "output positions")
    check_count(math.prod(geometry.problem.weight_shape), "weights")
    for axis in x.axes:
        check_count(larger(axis.last_sample, axis.samples) - axis.origin, "samples on an axis")
    if (signals := as_signals(geometry)) and (spectral := spectral_plan(signals, limits)):
        return spectral
    if gradient_direct.suits(geometry):
        return gradient_direct.choose(geometry, limits)
    return gradient_im2col.choose(geometry, limits) or gradient_gemm.choose(geometry, limits)
