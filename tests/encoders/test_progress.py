import io
from types import SimpleNamespace

from rich.console import Console

from zsl_jax.cli import console


def shown(monkeypatch, reports, terminal=False):
    screen, clock = io.StringIO(), SimpleNamespace()
    monkeypatch.setattr(console, "stderr", Console(file=screen, force_terminal=terminal, width=99))
    monkeypatch.setattr(console, "time", clock)
    clock.monotonic = lambda: 0
    with console.progress_bar() as report:
        for second, *said in reports:
            clock.monotonic = lambda second=second: second
            report(*said)
    return screen.getvalue()


def test_a_log_has_the_time_left_for_each_label_apart(monkeypatch):
    reports = [(0, "a", 500, 600), (20, "a", 525, 600), (21, "b", 0, 900), (41, "b", 2, 900)]
    assert shown(monkeypatch, reports).splitlines() == [
        "a: 500/600",
        "a: 525/600, about 60 s left",
        "b: 0/900",
        "b: 2/900, about 2 h 30 min left",
    ]


def test_a_quick_start_from_the_cache_is_forgotten(monkeypatch):
    reports = [(0, "a", 0, 1000), (1, "a", 600, 1000), (61, "a", 700, 1000)]
    assert shown(monkeypatch, reports).endswith("about 3 min left\n")


def test_a_terminal_has_the_time_left(monkeypatch):
    reports = [(0, "a", 0, 40), (5, "a", 10, 40)]
    assert "about 15 s left" in shown(monkeypatch, reports, terminal=True)
