"""BPE-dropout (Provilkov et al. 2020): at each step drop every merge with probability p, and apply the best one left.

Only the merges up to the first that survives need a decision, and one draw decides how many survive in a row.
Plain BPE is the case in which that run never ends, so both take the same kernels.
"""

import math

from .draws import draw
from .jit import i64, inline

NEVER = 1 << 60


@inline
def survivors(key: int, drops: int, log_keep: float) -> int:
    """How many merges survive after a word's first `drops` drops. At least k do if the draw is below (1 - p) ** k."""
    run = math.log(max(draw(key, drops), 1e-300)) / log_keep
    return i64(run) if run < NEVER else NEVER
