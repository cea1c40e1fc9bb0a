"""Joins the runs of several seeds into one model, for reports and exported models alike."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ordbench.scoring.decoders import DECODERS, OWN, Decoder, recognised_rule
from ordbench.scoring.predictions import Predictions


def averaged(members: Sequence[Predictions]) -> Predictions:
    """Average the members' probabilities, or else their scores, and take their median rank."""
    ranks = np.sort([member.predicted for member in members], axis=0)
    joined = replace(
        members[0], predicted=ranks[(len(members) - 1) // 2], score=None, variance=None
    )
    log_probs = [member.log_probs for member in members if member.log_probs is not None]
    if len(log_probs) < len(members):
        scores = [member.score for member in members if member.score is not None]
        score = np.mean(scores, 0) if len(scores) == len(members) else None
        return replace(joined, log_probs=None, score=score)
    # The mean is taken in logs, since a probability that underflows would make the NLL infinite.
    top = np.maximum(np.max(log_probs, axis=0), np.finfo(np.float32).min).astype(np.float64)
    with np.errstate(divide="ignore"):
        log_mean = top + np.log(sum(np.exp(member - top) for member in log_probs) / len(members))
    return replace(joined, log_probs=log_mean)


def fit_ensemble(shared: Decoder, built_in_rule: str, val: Sequence[Predictions]) -> Decoder:
    """Choose and fit the decoder for the average of several runs.

    Args:
        shared: The first run's decoder. Its rule is `own` unless the sweep has set one.
        built_in_rule: The head's `decoder` option. It is empty for a plug-in, whose rule is
            recognised from its outputs. If that fails, the runs' median rank is kept.
        val: Each run's validation predictions.
    """
    if shared.rule != OWN:
        return shared.fitted(averaged(val))
    if not built_in_rule:
        return Decoder(rule=recognised_rule(val))
    # An average has no latent, so a rule that needs one becomes the median.
    return Decoder(rule=built_in_rule if built_in_rule in DECODERS else "median")
