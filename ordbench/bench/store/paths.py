"""Names every file in a store, relative to its root."""

SWEEPS = "sweeps"
TRIALS = "trials"
FEATURES = "features"
CLAIMS = "claims"
DRIVERS = "drivers"
CHECKPOINT = "checkpoint.safetensors"
WEIGHTS = "weights.safetensors"
IDENTITY = "identity.txt"
MLFLOW_DATABASE = "mlflow.db"
MLFLOW_ARTIFACTS = "mlartifacts"
MLFLOW_LOCKS = ".locks"


def plan(sweep: str) -> str:
    return f"{SWEEPS}/{sweep}/plan.json"


def job(sweep: str) -> str:
    return f"{SWEEPS}/{sweep}/job.json"


def report(sweep: str, cohort: str = "") -> str:
    return f"{SWEEPS}/{sweep}/cohorts/{cohort}" if cohort else f"{SWEEPS}/{sweep}/report"


def cohort_split(key: str) -> str:
    """Name the predictions on a cohort as if that were one more split."""
    return f"cohort-{key}"


def search(key: str) -> str:
    return f"searches/{key}.json"


def in_trial(trial: str, file: str) -> str:
    return f"{TRIALS}/{trial}/{file}"


def predictions(trial: str, split: str) -> str:
    return in_trial(trial, f"{split}.parquet")


def frozen_backbone(digest: str) -> str:
    return f"backbones/{digest}.safetensors"


def features(name: str, first_row: int) -> str:
    return f"{FEATURES}/{name}.{first_row}.safetensors"


def initial_weights(digest: str, suffix: str) -> str:
    return f"weights/{digest}{suffix}"


def plugin(digest: str) -> str:
    return f"plugins/{digest}.json"


def claim(trial: str, number: int) -> str:
    return f"{CLAIMS}/{trial}-{number}.json"


def heartbeat(driver: str) -> str:
    return f"{DRIVERS}/{driver}.json"
