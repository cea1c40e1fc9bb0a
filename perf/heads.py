"""Times the CLM head with the kappa loss against dlordinal's, and the GP's marginals against
GPyTorch's own call. Each runs forward and backward, on one thread.

    pip install --no-deps dlordinal
    python -m perf.heads
"""

import importlib.util
import statistics
import sys
import time
import types
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from ordbench.heads import create_head

FEATURES = 512
ROUNDS = 100


def microseconds(*losses: Callable[[], Tensor], calls: int = 10) -> list[float]:
    """Return each loss's median time. They take turns, so that other load affects all alike."""
    rounds: list[list[float]] = [[] for _ in losses]
    for _ in range(ROUNDS):
        for times, loss in zip(rounds, losses, strict=True):
            started = time.perf_counter()
            for _ in range(calls):
                loss().backward()
            times.append((time.perf_counter() - started) / calls * 1e6)
    return [statistics.median(times) for times in rounds]


def dlordinal_loss(link: str, num_ranks: int) -> Callable[[Tensor, Tensor], Tensor]:
    """Import only dlordinal's CLM and loss, so that its other dependencies are not needed."""
    (folder,) = importlib.util.find_spec("dlordinal").submodule_search_locations
    for name in ("output_layers", "losses"):
        package = sys.modules[f"dlordinal.{name}"] = types.ModuleType(name)
        package.__path__ = [f"{folder}/{name}"]
    from dlordinal.losses.wkloss import WKLoss
    from dlordinal.output_layers.clm import CLM

    model = nn.Sequential(nn.Linear(FEATURES, 1, bias=False), CLM(num_ranks, link))
    criterion = WKLoss(num_ranks)
    return lambda features, ranks: criterion(model(features), ranks)


def clm() -> None:
    print("| Link | Batch | ordbench, µs | dlordinal, µs | Times as fast |\n|---|---|---|---|---|")
    for link in ("logit", "probit", "cloglog"):
        for batch in (10, 64, 256):
            inputs = torch.randn(batch, FEATURES, requires_grad=True), torch.arange(batch) % 5
            head = create_head("clm", FEATURES, [100] * 5, link=link, loss="qwk")
            both = (partial(loss, *inputs) for loss in (head.loss, dlordinal_loss(link, 5)))
            ours, theirs = microseconds(*both)
            print(f"| `{link}` | {batch} | {ours:.0f} | {theirs:.0f} | {theirs / ours:.2f} |")


def gp(name: str) -> None:
    head = create_head(name, FEATURES, [100] * 5)
    head.prepare(torch.randn(200, FEATURES))
    x = head.projection(torch.randn(64, FEATURES)).detach()
    model = head.gp

    def by_gpytorch() -> Tensor:
        posterior = model(x)
        kl = model.variational_strategy.kl_divergence().sum()
        return (posterior.mean + posterior.variance).sum() + kl

    ours, theirs = microseconds(
        lambda: sum(model.marginals(x)).sum() + model.kl(), by_gpytorch, calls=2
    )
    print(f"{name}: marginals and KL in {ours:.0f} µs, and by GPyTorch in {theirs:.0f} µs")


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    clm()
    gp("gp")
    gp("gp_multiclass")
