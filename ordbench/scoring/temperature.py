"""Temperature scaling (Guo et al. 2017): p ∝ p^(1/T), with T fitted on validation."""

from dataclasses import replace

import numpy as np

from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Floats

BOUNDS = (0.05, 20.0)
"""Without a lower bound, a validation split that is graded without error would drive T to 0."""


def fit_temperature(val: Predictions) -> float:
    """Find the T that gives the true ranks the highest likelihood."""
    from scipy.optimize import minimize_scalar

    log_probs = np.asarray(val.log_probs, np.float64).clip(-1e4)  # A true rank may have p = 0.
    rows = np.arange(len(val.rank))

    def nll(log_temperature: float) -> float:
        return -_normalised(log_probs / np.exp(log_temperature))[rows, val.rank].mean()

    return float(np.exp(minimize_scalar(nll, bounds=np.log(BOUNDS), method="bounded").x))


def scaled(predictions: Predictions, temperature: float) -> Predictions:
    """Scale the probabilities. The predicted ranks stay as they are."""
    log_probs = np.asarray(predictions.log_probs, np.float64)
    return replace(predictions, log_probs=_normalised(log_probs / temperature))


def _normalised(logits: Floats) -> Floats:
    shifted = logits - logits.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
