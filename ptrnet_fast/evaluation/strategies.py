"""OR-Tools' first-solution strategies. Importing this module does not need OR-Tools."""

from typing import Literal, get_args

# The article uses PATH_CHEAPEST_ARC. CHRISTOFIDES gives shorter tours in the same time.
FirstSolutionStrategy = Literal["PATH_CHEAPEST_ARC", "CHRISTOFIDES"]
FIRST_SOLUTION_STRATEGIES: tuple[FirstSolutionStrategy, ...] = get_args(FirstSolutionStrategy)
DEFAULT_STRATEGY: FirstSolutionStrategy = "CHRISTOFIDES"
