"""One function for each command. Its keywords are the command's flags.

Each function imports what it needs, so that `--help` is quick and a report never loads torch.
"""

from ordbench.api.benchmark import benchmark_plan, benchmark_prepare, benchmark_run, benchmark_table
from ordbench.api.data import init, inspect, shard
from ordbench.api.jobs import logs, stop, submit
from ordbench.api.models import export, predict
from ordbench.api.plugins import check, components
from ordbench.api.reports import compare, evaluate, report
from ordbench.api.stores import clean, status, ui
from ordbench.api.sweeps import demo, plan, run

__all__ = [
    "benchmark_plan", "benchmark_prepare", "benchmark_run", "benchmark_table",
    "check", "clean", "compare", "components", "demo", "evaluate", "export", "init", "inspect",
    "logs", "plan", "predict", "report", "run", "shard", "status", "stop", "submit", "ui",
]  # fmt: skip
