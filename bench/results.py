"""What a suite reports."""

import math
from dataclasses import dataclass


@dataclass
class Row:
    """One comparison. `ratio` is what `target` bounds: from below, or from above if `at_most`."""

    measure: str
    ours: str
    against: str
    ratio: float
    target: float | None = None
    at_most: bool = False

    @property
    def is_met(self) -> bool | None:
        if self.target is None:
            return None
        return self.ratio <= self.target if self.at_most else self.ratio >= self.target


@dataclass
class Grid:
    """Figures that are not set against a peer's."""

    head: list[str]
    lines: list[list[str]]


def figure(value: float) -> str:
    """To three significant digits."""
    if not math.isfinite(value) or value == 0:
        return f"{value:g}"
    digits = 2 - math.floor(math.log10(abs(value)))
    return f"{round(value, digits):,.{max(digits, 0)}f}"


def speed_row(
    measure: str,
    ours: float,
    peer: str,
    theirs: float,
    target: float | None = None,
    unit: str = "s",
) -> Row:
    """How many times faster we are, from two times."""
    return Row(
        measure, f"{figure(ours)} {unit}", f"{peer}: {figure(theirs)} {unit}", theirs / ours, target
    )


def rate_row(
    measure: str, ours: float, peer: str, theirs: float, target: float | None = None
) -> Row:
    """How many times faster we are, from two rates. A rate of 0 never reached the recall."""
    against = f"{peer}: {figure(theirs)} /s" if theirs else f"{peer}: does not reach the recall"
    return Row(
        measure, f"{figure(ours)} /s", against, ours / theirs if theirs else math.inf, target
    )


def times_row(
    measure: str, ours: float, name: str, theirs: float, most: float, unit: str = "s"
) -> Row:
    """How many times longer we take than something else."""
    against = f"{name}: {figure(theirs)} {unit}"
    return Row(measure, f"{figure(ours)} {unit}", against, ours / theirs, most, at_most=True)
