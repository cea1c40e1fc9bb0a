"""The public benchmark: its tasks and tracks, users' entries, and the leaderboard."""

USUAL_SIDE = 112
"""The side at which a task's images are prepared, for all tracks but `full`."""
