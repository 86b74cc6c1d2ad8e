"""Format 2 to 3: a stored series is a single joint view, without a shift."""

import numpy as np

from ocsvm_cli.storage.migrations.document import Document


def migrate_format2_walk(pipeline: Document) -> Document:
    """Add what a walk has gained, in place."""
    for history in filter(None, (member["history"] for member in pipeline["members"])):
        walk, history["is_dated"] = history["walk"], True
        walk |= {"next_refit": None, "anomalies": None, "earlier": None}
        walk["scorer"] |= {"views": None}
        walk["schedule"] |= {
            "is_multiscale": False,
            "training_count": 0,
            "is_training_clean": False,
            "rescored_count": 0,
        }
        walk["memory"] |= {
            "anomalies": np.empty((0, 4), np.intp),
            "rescored": {key: rows[:0] for key, rows in walk["memory"]["training"].items()},
            "sampled_count": 0,
            "state_start": 0,
        }
    return pipeline
