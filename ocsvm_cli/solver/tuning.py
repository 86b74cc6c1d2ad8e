"""Values that affect only the exact solver's speed, never what its certificate proves.

They were chosen by timing the groups of `benchmarks/speed_cases.py`, except the fresh one. The
certificate's tolerances are in `certificate.py` and `exact.py`.
"""

# Row order
MIN_LEAF_SIZE, MAX_TREE_DEPTH = 4, 48
"""Leaves grow with the squared column count, since a k-d tree then separates less."""
NARROW_LEAF_SIZE, MIN_NARROW_SPREAD = 16, 3.5
"""Past this mean squared norm of the scaled rows, small leaves give panels tight bounding boxes."""

# Initialization
MAX_BASE_ROWS = 1500
"""Up to this many rows, one working set holds them all and there is no coarser level."""
BASE_SAMPLE_SIZE, SAMPLES_PER_SUPPORT = 8, 0.08
"""The rows that estimate f at the base level: a constant, and a fraction of the support size."""
POLISHED_START_TOLERANCE = 1e-3
"""The relative KKT violation at which a base level's SMO hands over to one Newton block."""
COARSENING_RATIO = 8
BAND_FACTOR = 13.0
"""Rows on each side of the cut, in standard deviations of the sampled support's size."""
FULL_BAND_FRACTION = 0.45
"""If this fraction of a coarse level is free, the finer level's band has all rows."""
DITHER_AMPLITUDE = 0.2
"""The noise of a coarse estimate of f, times the coarse level's support size."""
COARSE_TOLERANCE, COARSE_TOLERANCE_PER_ROW = 1e-3, 0.2
"""A coarse level's relative gap is the lower of the first, and the second over its support size."""
MAX_COARSE_ROUNDS = 5
FLOAT32_TOLERANCE = 1e-6
THRESHOLD_SAMPLE_SIZE = 512

# Active set
MIN_ACTIVE_PER_SIDE, MAX_ACTIVE_PER_SIDE = 32, 8000
ACTIVE_REACH = 4.0
"""Rows within this many root mean square violations of violating are active."""
POLISHED_CANDIDATES = 4.0, 2, 48
"""The reach, and the minimum and maximum count per side, of a base level's Newton block."""
MAX_UNSCREENED_COST = 3e6
"""In values × (columns + `EXP_COST`). A smaller product is cheaper than its lower bounds."""
EVIDENT_VIOLATION = 1e-3
"""A float32 bound this fraction under ρ is a violation, not rounding."""

# SMO
MAX_WORKING_SET_SIZE = 6144
"""Its column cache takes up to 151 MB in float32."""
MIN_CANDIDATES_PER_SIDE, CANDIDATES_PER_FREE = 700, 0.25
SMO_STEPS_PER_ROW, SLOW_SMO_STEPS_PER_ROW, MIN_SMO_STEPS = 6, 3, 200
"""SMO is slow once it has exhausted its steps; it then gets fewer, between Newton blocks."""
SMO_REDUCTION = 0.02
"""The fraction of the violation at which a partial working set is replaced."""
FREE_VIOLATION_PER_GAP = 6
"""The violation over the gap that SMO leaves, if the free variables hold all of Σα."""
MIN_PREFILLED_COLUMNS = 200
MAX_INNER_ROUNDS, MAX_STALLED_INNER_ROUNDS = 60, 8

# Gauss-Seidel sweeps
MIN_SWEPT_FREE_COUNT, MIN_SELF_FRACTION = 600, 0.2
"""Sweeps need this many free variables, whose own terms are this fraction of ρ on average."""
SWEEP_BLOCK_SIZE = 512
SWEEP_BLOCK_REDUCTION, MAX_BLOCK_PASSES = 0.04, 100
RHO_PROBE_COUNT = 128
MIN_SWEEP_REDUCTION = 0.3
"""Sweeps stop unless three of them lower the violation to this fraction."""
SWEEP_REACH = 1.5
"""As `ACTIVE_REACH`, for the rows of the next sweep."""
MIN_SWEPT_GAP, ROUGH_VIOLATION = 0.05, 0.002
"""As fractions of ρ: the gap above which sweeps beat SMO, and where they hand over to it."""
MAX_SMO_FREE_COUNT = 2800
"""With more free variables, sweeps beat the column cache to the last digits."""

# Newton blocks
BLOCK_SIZE, MAX_SINGLE_BLOCK_SIZE = 287, 400
"""With the multiplier of Σα, a block fills 9 strips of the tableau."""
BLOCK_CORE_FRACTION = 0.5
"""The nearest rows of a block that count as covered; the others are its overlap."""
BLOCK_SKIP_FRACTION = 0.1
"""No block is centered on a violation under this fraction of the worst."""
MIN_ROWS_PER_BLOCK = 30
"""Limits the blocks of one round: among near duplicates, each covers few new rows."""
PENDING_UPDATE_COUNT = 24
PIVOTS_PER_ROW = 3
MIN_DAMPING, DAMPING_FACTOR = 1e-11, 0.02
"""The proximal weight: at least the first times K(x, x), and the second times gap / mean α."""

# Termination
MAX_STALLED_ROUNDS, MAX_OUTER_ROUNDS = 5, 1000
MAX_FAR_REDUCTION = 1e-3
MAX_POLISHING_ROUNDS, POLISHING_REDUCTION = 4, 0.01
