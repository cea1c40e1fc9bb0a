from typing import Any

TRAINING = {"train.lr": {"log": [1e-4, 3e-2]}, "train.weight_decay": {"log": [1e-6, 1e-2]}}


def default_space(name: str, kind: type) -> dict[str, Any]:
    own = {"clm": {"head.link": {"choice": ["logit", "probit", "cloglog"]}}}
    return {} if name == "constant" else getattr(kind, "search_space", TRAINING | own.get(name, {}))
