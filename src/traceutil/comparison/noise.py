"""How large a change the spread of the steps could produce by chance."""

import math
from collections.abc import Sequence

# Student's t for 95%, two-sided, by degrees of freedom. Between entries the larger t applies.
_T = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45, 8: 2.31, 12: 2.18, 20: 2.09, 40: 2.02}


def noise_ms(before: Sequence[float], after: Sequence[float]) -> float | None:
    """Half of Welch's 95% interval for the difference of two means; None with a single step."""
    if min(len(before), len(after)) < 2:
        return None
    first, second = _variance_of_mean(before), _variance_of_mean(after)
    spread = first * first / (len(before) - 1) + second * second / (len(after) - 1)
    if not spread:
        return 0.0
    freedom = (first + second) * (first + second) / spread
    t = min((t for least, t in _T.items() if least <= freedom + 1e-9), default=_T[1])
    return t * math.sqrt(first + second)


def _variance_of_mean(values: Sequence[float]) -> float:
    count = len(values)
    mean = sum(values) / count
    return sum((value - mean) * (value - mean) for value in values) / (count - 1) / count
