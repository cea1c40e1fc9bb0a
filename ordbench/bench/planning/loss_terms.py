"""Finds a term of a loss that acts only through the features, by reading autograd's graph."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ordbench.heads import Head
from ordbench.heads.made_up_steps import Step


def has_idle_term(head: Head, step: Step) -> bool:
    """Say whether one term trains what the head predicts, and another only the features."""
    features = torch.randn(2, step.backbone.layer.out_features)
    prediction = head.predict(features)
    if prediction.log_probs is None:  # A rank has no gradient to show what it depends on.
        predicting: set[Tensor] = set(head.parameters())
    else:
        outputs = (output for output in vars(prediction).values() if output is not None)
        predicting = {tensor for output in outputs for tensor in _leaves(output.grad_fn)}
    terms = [_leaves(term) for term in _terms(step.loss.grad_fn)]
    on_features = [term for term in terms if step.backbone.layer.weight in term]
    return {bool(term & predicting) for term in on_features} == {True, False}


def _terms(node: Any) -> Iterator[Any]:
    """Split a weighted sum into the nodes of its terms."""
    if node is None:
        return
    inputs = [earlier for earlier, _ in node.next_functions if earlier is not None]
    operation = node.name().partition("Backward")[0]
    if operation in ("Add", "Sub") or (operation in ("Mul", "Div", "Neg") and len(inputs) == 1):
        for earlier in inputs:
            yield from _terms(earlier)
    else:
        yield node


def _leaves(node: Any) -> set[Tensor]:
    """Collect the tensors that a node's gradient reaches."""
    seen = set()
    waiting = [node]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return {node.variable for node in seen if hasattr(node, "variable")}
