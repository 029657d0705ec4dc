"""Groups a separable filter's passes into launches, each of which crosses memory once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from cuconv._base.dtypes import is_exact
from cuconv._image.passes import Form, Pass, Symmetry, Term


class Fused(NamedTuple):
    """One launch of image/separable_filter.cu. Each of one or two terms has a pass or None."""

    downs: tuple[Pass | None, ...]
    acrosses: tuple[Pass | None, ...]
    deep: Pass | None = None

    @property
    def down(self) -> Pass | None:
        return self.downs[0] or self.downs[-1]

    @property
    def across(self) -> Pass | None:
        return self.acrosses[0] or self.acrosses[-1]


Stage = Fused | Pass  # A lone pass is too long to fuse.


def chains_of(form: Form, inner: int, marches: Callable[[Fused], bool]) -> list[list[Stage]]:
    """Each chain takes the input to one term, or to the total of two.

    `inner` is the axis along a tile's rows. `marches` says whether a third axis pays.
    """
    terms = [term if form.is_ordered else _fusable_last(term) for term in form.terms]
    chains = []
    while terms:
        rest, last = _last_stage(terms.pop(), inner)
        if terms and (both := _joined(_last_stage(terms[-1], inner), (rest, last))):
            last, _ = both, terms.pop()
        chain: list[Stage] = []
        while True:
            if isinstance(last, Fused) and rest and _may_march(form, last, rest[-1]):
                deeper = last._replace(deep=rest[-1])
                rest, last = (rest[:-1], deeper) if marches(deeper) else (rest, last)
            chain.insert(0, last)
            if not rest:
                break
            rest, last = _last_stage(rest, inner)
        chains.append(chain)
    return chains


def _fusable_last(term: Term) -> Term:
    return tuple(sorted(term, key=lambda p: (p.is_short, p.axis)))


def _last_stage(term: Term, inner: int) -> tuple[Term, Stage]:
    """The passes that it leaves, and the stage."""
    if term and not term[-1].is_short:
        return term[:-1], term[-1]
    rest = list(term)
    across = rest.pop() if rest and rest[-1].axis == inner else None
    # An axis of channels would leave a tile too few rows.
    goes_down = rest and rest[-1].is_short and (rest[-1].axis < inner or not across)
    down = rest.pop() if goes_down else None
    return tuple(rest), Fused((down,), (across,))


def _joined(first: tuple[Term, Stage], second: tuple[Term, Stage]) -> Fused | None:
    """One stage for two terms, if they read the same samples."""
    (rest, one), (other_rest, other) = first, second
    if rest != other_rest or not (isinstance(one, Fused) and isinstance(other, Fused)):
        return None
    both = Fused(one.downs + other.downs, one.acrosses + other.acrosses)
    return both if _are_alike(both.downs) and _are_alike(both.acrosses) else None


def _are_alike(passes: Sequence[Pass | None]) -> bool:
    """Filters of several terms have centred taps, so an absent pass lies in another's middle."""
    return len({(p.axis, p.length, p.first, p.boundary) for p in passes if p}) <= 1


def _may_march(form: Form, stage: Fused, deep: Pass) -> bool:
    """The third axis comes last, and its sums would not cancel exactly on a plateau."""
    commutes = not (form.is_ordered or is_exact(form.dtype))
    commutes &= not form.is_magnitude or len(stage.downs) == 1
    suits = deep.is_short and deep.length > 1 and deep.symmetry is not Symmetry.ODD
    return commutes and suits and stage.down is not None
