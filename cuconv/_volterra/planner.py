"""Chooses how a GPU evaluates a series. Pure: the same problem and limits give the same plan."""

from typing import TypeAlias

from cuconv._runtime.device import Limits
from cuconv._volterra.algorithms.nested_gemm import NestPlan, nest_plans
from cuconv._volterra.algorithms.term_sum import TermPlan, term_plan
from cuconv._volterra.codegen import generated_code
from cuconv._volterra.problem import Problem
from cuconv._volterra.series import Series

__all__ = ["NestPlan", "Plan", "TermPlan", "choose", "nest_plans", "term_plan"]

Plan: TypeAlias = TermPlan | NestPlan


def choose(problem: Problem, series: Series, limits: Limits) -> Plan:
    """Code where there is little enough of it, and otherwise the GEMM."""
    if generated := generated_code(series):
        return term_plan(problem, generated, limits)
    return min(nest_plans(problem, series, limits), key=lambda plan: plan.seconds(limits))
