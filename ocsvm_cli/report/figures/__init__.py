"""The Matplotlib figures. Importing this package imports Matplotlib, whatever `MPLBACKEND` is."""

import os
import sys
from contextlib import suppress

# A notebook passes its MPLBACKEND to subprocesses, and Matplotlib raises at import if that backend
# is not installed. Saving needs no backend, so only a valid one is kept, for the caller's plots.
if "matplotlib" not in sys.modules and (_backend := os.environ.pop("MPLBACKEND", None)):
    import matplotlib

    os.environ["MPLBACKEND"] = _backend
    with suppress(ValueError):
        matplotlib.rcParams["backend"] = _backend
