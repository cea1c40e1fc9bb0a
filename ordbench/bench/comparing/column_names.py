"""Knows what other tools call the columns of a table of results, and their metrics."""

import re

from ordbench.data.tables import bare_name
from ordbench.scoring.metrics import METRICS

USUAL_NAMES = {
    "method": ("method", "model", "algorithm", "head", "method_name", "model_name"),
    "task": ("task",),
    "seed": ("seed", "replicate", "random_seed", "random_state"),
    "fold": ("fold",),
    "state": ("state", "status"),
    "split": ("split", "subset", "set", "phase", "partition"),
    "image": ("image", "image_id", "file", "file_name", "path", "image_path"),
    "group": ("group", "patient", "patient_id", "subject"),
    "label": ("rank", "label", "y_true", "true_rank", "true_label", "truth", "target", "grade"),
    "predicted": ("predicted", "prediction", "pred", "y_pred"),
}
"""By role, the first name that a table has counts."""
OUTPUT_PREFIXES = ("log_p", "p", "prob", "logit", "logits")
"""As in p_0, p_1 and so on, with one column per rank."""
_SETTING = re.compile(r"(?i)(params?|config|tags|user_attrs|hparams)[./_](.*[./])?")
_SCORE = re.compile(r"(?i)(metrics|summary|values)[./_]")


def without_prefix(name: str) -> str:
    """Remove what MLflow, W&B, Ray Tune or Optuna put first, as in params.seed or config/seed."""
    prefix = _SETTING.match(name) or _SCORE.match(name)
    return name[prefix.end() :] if prefix else name


def metric_name(asked: str) -> str:
    """Turn `QWK` or `metrics.test_qwk` into `qwk`. Another tool's metric keeps its name."""
    known = {bare_name(name): name for name in METRICS}
    bare = bare_name(without_prefix(asked)).removeprefix("test").removesuffix("test")
    return known.get(bare, asked)


def sounds_like_a_metric(name: str) -> bool:
    words = re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    others = {"acc", "auc", "f1", "kappa", "loss", "error", "mse", "rmse", "score", "value"}
    return any(word in METRICS or word in others for word in words)
