"""What a tracker and a notebook get of a run, and the pairing of a subclass with its parent."""

import struct
import sys

import pytest
from tensorboardX import SummaryWriter
from tensorboardX.proto.event_pb2 import Event

import zsl_jax
from tests.helpers import QUICK, figures, small_data
from zsl_jax.engine import devices
from zsl_jax.methods import method_class

DATA, OPTIONS = small_data(), QUICK["prototypical"]


def scalars(path):
    """A TensorBoard file's records: each a length, a checksum, an event and another checksum."""
    content = path.read_bytes()
    while content:
        (size,) = struct.unpack_from("<Q", content)
        event, content = Event.FromString(content[12 : 12 + size]), content[16 + size :]
        yield from ((value.tag, event.step, value.simple_value) for value in event.summary.value)


def test_tensorboard_gets_the_curves_of_the_history(tmp_path):
    with SummaryWriter(str(tmp_path)) as writer:

        def log(epoch):
            for name, value in epoch.figures.items():
                writer.add_scalar(f"{name}/{epoch.fit}", value, epoch.number)

        run = zsl_jax.train(DATA, options=OPTIONS, folds=1, seeds=2, on_epoch=log)
    (path,) = tmp_path.iterdir()
    expected = [
        (f"{name}/prototypical/seed{seed['seed']}/{fit}", number, value)
        for seed in run.history
        for fit, curves in {
            "fold0": seed["folds"][0],
            "refit": seed["refit"]["prototypical"],
        }.items()
        for name, curve in curves.items()
        for number, value in enumerate(curve, 1)
    ]
    assert sorted(scalars(path)) == sorted(expected)


def test_a_sweep_names_its_configurations_and_tells_each_epoch_once(monkeypatch):
    monkeypatch.setattr(devices, "_CPU_SPARE_BYTES", 0)  # so that survivors replay
    options, epochs = {"hidden": 32, "batch_size": 32, "epochs": 8}, []
    run = zsl_jax.sweep(
        DATA, options=options, search=5, folds=1, wave_size=1, on_epoch=epochs.append
    )
    for row in run.trials:
        fit = f"prototypical/configuration{row['configuration']}/seed0/fold0"
        told = [(e.number, e.options["mi_weight"], e.seed, e.fold) for e in epochs if e.fit == fit]
        assert told == [(n + 1, row["mi_weight"], 0, 0) for n in range(row["epochs_run"])]
    assert run.to_frame("trials").to_dict("records") == run.trials


def test_results_are_a_frame_with_a_row_for_each_seed(monkeypatch):
    run = zsl_jax.train(DATA, "eszsl", QUICK["eszsl"], folds=1, seeds=2, label="mine")
    frame, results = run.to_frame(), run.results
    assert frame[["label", "seed"]].to_numpy().tolist() == [["mine", 0], ["mine", 1]]
    assert frame["test_h"].tolist() == results["test"]["h"]
    assert frame[["feature_ridge"]].to_dict("records") == results["chosen"]["options"]
    with pytest.raises(zsl_jax.ZslError, match="no sweep"):
        run.to_frame("trials")
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        run.to_frame()


def test_a_paired_subclass_draws_its_parents_random_numbers():
    class Child(method_class("prototypical")):
        name = "child"

    def train(method):
        run = zsl_jax.train(DATA, method, OPTIONS, folds=1)
        return figures(run), run.history[0]["folds"]

    parent = train("prototypical")
    assert train(Child) != parent
    Child.paired_with = "prototypical"
    assert train(Child) == parent
    Child.paired_with = method_class("prototypical")
    with pytest.raises(zsl_jax.ZslError, match="must be the name"):
        train(Child)
