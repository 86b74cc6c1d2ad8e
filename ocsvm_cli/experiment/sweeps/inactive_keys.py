"""The config keys that cannot change a sweep's table, so that a sweep over one is refused."""

from collections.abc import Sequence

from ocsvm_cli.config.schema import Config
from ocsvm_cli.errors import InputError

UNREPORTED_KEYS = {
    "baselines": "its table reports the One-Class SVM alone. To compare detectors, use "
    "`ocsvm benchmark`",
    "benchmark": "a benchmark is a separate command, `ocsvm benchmark`",
    "repeats": "`repeats` applies to the whole sweep. To see each seed, sweep `seed`",
    "sweep": "sweeps do not nest. To vary several keys, use a grid",
    "title": "it only sets the report's text",
    "description": "it only sets the report's text",
    "data.events": "a sweep's metrics come from labels, not from events",
}
GENERATED_DATA_KEYS = ("data.path", "data.test_path", "data.split", "data.start", "data.end")
"""The `data` keys that apply to generated rows too."""


def check_key_active(key: str, configs: Sequence[Config]) -> None:
    """Raise `InputError` if `key` has no effect under any of `configs`."""
    if all(_explain_inactive_key(key, config) for config in configs):
        reason = _explain_inactive_key(key, configs[0])
        raise InputError(f"A sweep over {key} would show no effect: {reason}.")


def _explain_inactive_key(key: str, config: Config) -> str | None:
    """Return why the dotted `key` has no effect on a trial of `config`, or None if it may have."""
    for prefix, reason in UNREPORTED_KEYS.items():
        if f"{key}.".startswith(f"{prefix}."):
            return reason
    kernel, threshold = config.model.kernel, config.threshold
    reads_files = bool(config.data.path or config.data.test_path)
    match key.split("."):
        case ["synthetic", *_] if config.data.path:
            return "data.path is set, so no data are generated"
        case ["data", _] if not reads_files and key not in (*GENERATED_DATA_KEYS, "data.kind"):
            return "the data are generated, so no file is read"
        case ["model", "gamma" | "bandwidth"] if kernel == "linear":
            return "the linear kernel has no such parameter"
        case ["model", "degree"] if kernel != "poly":
            return f"it applies to model.kernel=poly, not to {kernel}"
        case ["model", "coef0"] if kernel not in ("poly", "sigmoid"):
            return f"it applies to model.kernel=poly or sigmoid, not to {kernel}"
        case ["threshold", "rate" | "adaptive"] if threshold.rule == "boundary":
            return "threshold.rule=boundary ignores it. Set threshold.rule=calibrated"
        case ["threshold", "rate"] if threshold.fdr is not None:
            return "threshold.fdr replaces it. Set threshold.fdr=off"
        case ["preprocess", "stretch"] if config.model.given_gamma is not None:
            return "it applies only with model.gamma=auto"
        case ["walk_forward", name] if name != "enabled" and config.walk_forward.enabled is False:
            return "walk_forward.enabled is false"
    return None
