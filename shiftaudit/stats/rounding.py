"""Round numbers."""

import math


def round_step(least: float) -> float:
    """The smallest of 1, 2 and 5 times a power of ten that is this large."""
    if not least > 0:
        return 0.0
    unit = 10.0 ** math.floor(math.log10(least))
    return next(unit * multiple for multiple in (1, 2, 5, 10) if unit * multiple >= least * (1 - 1e-9))


def round_significant(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}") + 0.0
