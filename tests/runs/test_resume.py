"""A run that is stopped in any way goes on to the figures of one that was left alone."""

import contextlib
import json
import resource
import signal
import threading
import time

import jax.numpy as jnp
import numpy as np
import pytest

import zsl_jax
from tests.helpers import (
    QUICK,
    assert_same_tree,
    figures,
    finish,
    quick_flags,
    small_data,
    start_zsl,
)
from zsl_jax.engine.interrupts import Interrupted
from zsl_jax.engine.wave import Wave
from zsl_jax.store.checkpoints import load_tree, save_tree
from zsl_jax.store.work import FolderStore

DATA = small_data()


class Killed(BaseException):
    pass


@pytest.fixture
def epochs(monkeypatch):
    """Every epoch that any wave trains."""
    trained, advance = [], Wave.advance
    monkeypatch.setattr(Wave, "advance", lambda wave: trained.append(wave.epoch) or advance(wave))
    return trained


def killed_again_and_again(call, monkeypatch, writes_between_kills):
    """Kills the run right after a write, and resumes it, until it ends."""
    writes = []

    def dying(write):
        def wrapped(*arguments):
            write(*arguments)
            writes.append(write)
            if len(writes) % writes_between_kills == 0:
                raise Killed

        return wrapped

    monkeypatch.setattr(FolderStore, "save_in_background", lambda store, *what: store.save(*what))
    for name in ("save", "add_histories"):
        monkeypatch.setattr(FolderStore, name, dying(getattr(FolderStore, name)))
    while True:
        with contextlib.suppress(Killed):
            return call(), len(writes) // writes_between_kills


@pytest.mark.parametrize(
    ("call", "arguments"),
    [
        (zsl_jax.train, {"options": QUICK["prototypical"], "seeds": 3}),
        (zsl_jax.train, {"method": "fclswgan", "options": QUICK["fclswgan"] | {"gan_epochs": 4}}),
        (zsl_jax.sweep, {"options": {"hidden": 32, "epochs": 8}, "search": 6, "wave_size": 2}),
        (
            zsl_jax.train,
            {"options": QUICK["prototypical"] | {"epochs": 30}, "wave_size": 1, "folds": 2},
        ),
    ],
    ids=["seeds", "stages", "sweep", "folds that take turns"],
)
@pytest.mark.filterwarnings("ignore::zsl_jax.ZslWarning")
def test_kills_change_nothing_and_repeat_no_saved_work(
    call, arguments, tmp_path, epochs, monkeypatch
):
    arguments = {"folds": 1} | arguments
    whole = call(DATA, **arguments)
    needed = len(epochs)
    saving = {"out": tmp_path, "resume": True, "checkpoint_seconds": 0}
    resumed, kills = killed_again_and_again(
        lambda: call(DATA, **arguments, **saving), monkeypatch, 5
    )
    assert kills >= 2
    assert (figures(resumed), resumed.history, resumed.trials) == (
        figures(whole),
        whole.history,
        whole.trials,
    )
    assert_same_tree(resumed.model().weights, whole.model().weights)
    # Only a kill between a job's output and its history costs an epoch: that job's last.
    # A survivor of halving replays the two of its first rung, too.
    replayed = 2 if "search" in arguments else 0
    outputs = 5 if "method" in arguments else 2
    assert needed <= len(epochs) - needed <= needed + min(kills, outputs) + replayed
    assert not (tmp_path / "checkpoints").exists()


def test_a_kill_inside_a_save_keeps_the_checkpoint_before_it(tmp_path):
    path = tmp_path / "tree.npz"
    save_tree(path, {"state": np.arange(3)})
    die_before_the_commit = (
        "import os, pathlib, numpy as np\n"
        "from zsl_jax.store.checkpoints import save_tree\n"
        "def dying(rename):\n"
        "    def wrapped(source, target, *more, **named):\n"
        "        if os.path.basename(target) == 'tree.npz': os.kill(os.getpid(), 9)\n"
        "        return rename(source, target, *more, **named)\n"
        "    return wrapped\n"
        "os.rename, os.replace = dying(os.rename), dying(os.replace)\n"
        f"save_tree(pathlib.Path({str(path)!r}), {{'state': np.arange(5)}})"
    )
    assert finish(start_zsl(prelude=die_before_the_commit)).status == -9
    assert load_tree(path)["state"].tolist() == [0, 1, 2]
    tree = {
        "state": [np.ones((0, 2)), np.array(True), np.ones(2, jnp.bfloat16)],
        "keys": ["a"],
        "nothing": {},
    }
    save_tree(path, tree)
    assert_same_tree(load_tree(path), tree)


def test_training_goes_on_while_a_checkpoint_is_written_and_a_stop_waits_for_it(
    tmp_path, monkeypatch
):
    has_advanced, save, waits = threading.Event(), FolderStore.save, []

    def held_save(store, key, tree):
        waits.append(has_advanced.wait(60))
        time.sleep(0.2)
        save(store, key, tree)

    def progress(label, done, total):
        if done == 1:  # the first epoch's checkpoint has been handed over
            has_advanced.set()
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(FolderStore, "save", held_save)
    saving = {"out": tmp_path, "checkpoint_seconds": 0, "progress": progress}
    with pytest.raises(Interrupted):
        zsl_jax.train(DATA, options=QUICK["prototypical"], folds=1, **saving)
    assert waits == [True, True]
    (run,) = load_tree(tmp_path / "checkpoints" / "wave.npz").values()
    assert run["epoch"] == 2


@pytest.fixture(scope="module")
def long_run():
    return zsl_jax.train(DATA, options=QUICK["prototypical"] | {"epochs": 40}, folds=1)


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143), (signal.SIGINT, 130)]
)
def test_a_signal_stops_a_live_run_which_no_second_process_may_join(
    number, status, small_npz, tmp_path, command, long_run
):
    flags = ["train", small_npz, *quick_flags(epochs=40), "--out", tmp_path, "--resume"]
    # Epochs are slowed, so that the run is still alive when the signal comes.
    slowed = (
        "import time, pathlib; from zsl_jax.engine.wave import Wave; advance = Wave.advance\n"
        f"live = pathlib.Path({str(tmp_path / 'live')!r})\n"
        "Wave.advance = lambda wave: (advance(wave), live.touch(), time.sleep(0.3))"
    )
    process = start_zsl(*flags, prelude=slowed)
    while not (tmp_path / "live").exists() and process.poll() is None:
        time.sleep(0.05)
    second = command(*flags)
    process.send_signal(number)
    assert finish(process).status == status
    assert second.status == 2
    assert "Another process" in second.err
    assert (tmp_path / "checkpoints" / "wave.npz").exists() == (number != signal.SIGKILL)
    assert command(*flags).status == 0
    assert figures(zsl_jax.load_run(tmp_path)) == figures(long_run)


def test_a_full_disk_leaves_the_run_resumable(small_npz, tmp_path, command, long_run):
    flags = ["train", small_npz, *quick_flags(epochs=40), "--out", tmp_path, "--resume"]
    cramped = f"import resource; resource.setrlimit({resource.RLIMIT_FSIZE}, (1500, 1500))"
    cache = {"JAX_COMPILATION_CACHE_DIR": "/dev/null/cache"}
    prelude = f"import os; os.environ.update({cache})\n{cramped}"
    full = finish(start_zsl(*flags, "--checkpoint-seconds", 0, prelude=prelude))
    assert full.status == 2
    assert "Cannot write" in full.err
    assert "Traceback" not in full.err
    assert "cache" not in full.err
    assert command(*flags).status == 0
    assert json.loads((tmp_path / "results.json").read_text())["test"] == long_run.results["test"]
