"""A long step shows its progress in a log, where a bar cannot be drawn."""

from types import SimpleNamespace

from ordbench.cli import terminal
from tests.support import without_progress


def test_a_log_gets_one_line_every_ten_seconds(monkeypatch, capsys):
    clock = SimpleNamespace(seconds=0, monotonic=lambda: clock.seconds)
    monkeypatch.setattr(terminal, "time", clock)
    with terminal.progress_bar("Scoring runs", 1500) as advance:
        for clock.seconds in range(1, 26):
            advance()
    output, errors = capsys.readouterr()
    assert output == ""
    assert errors == "Scoring runs: 10 of 1,500\nScoring runs: 20 of 1,500\n"
    assert (
        without_progress(f"{errors}Error: 1 of 2 trials failed\n")
        == "Error: 1 of 2 trials failed\n"
    )
