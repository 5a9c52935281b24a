import io

from rich.console import Console

from zsl_jax.cli import console


def shown(monkeypatch, reports, terminal=False):
    screen, now = io.StringIO(), [0]
    fake = Console(file=screen, force_terminal=terminal, width=99, get_time=lambda: now[0])
    monkeypatch.setattr(console, "stderr", fake)
    with console.progress_bar() as report:
        for now[0], *said in reports:
            report(*said)
    return screen.getvalue()


def test_a_log_has_the_time_left_for_each_label_apart(monkeypatch):
    reports = [(0, "a", 500, 600), (10, "a", 510, 600), (20, "a", 520, 600), (21, "b", 0, 900)]
    reports += [(31, "b", 1, 900), (41, "b", 2, 900)]
    assert shown(monkeypatch, reports).splitlines() == [
        "a: 500/600",
        "a: 520/600, 0:01:20 left",
        "b: 0/900",
        "b: 2/900, 2:29:40 left",
    ]


def test_a_quick_start_from_the_cache_is_forgotten(monkeypatch):
    reports = [(0, "a", 0, 1000), (1, "a", 600, 1000), (101, "a", 700, 1000), (201, "a", 800, 1000)]
    assert shown(monkeypatch, reports).endswith("0:03:20 left\n")


def test_a_terminal_has_the_time_left(monkeypatch):
    reports = [(0, "a", 0, 40), (5, "a", 10, 40), (10, "a", 20, 40)]
    assert "20/40" in (screen := shown(monkeypatch, reports, terminal=True))
    assert screen.count("0:00:10") >= 2
