"""The published benchmark: from a store to committed scores, and from those to its tables."""

from pathlib import Path

FOLDER = Path(__file__).parents[2] / "reports" / "benchmark"
BASELINE = "softmax"
