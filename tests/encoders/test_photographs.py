"""From photographs and a list of names to predictions, and on to a taught run."""

import json
import shutil
from pathlib import Path

import pytest

import zsl_jax
from tests.encoders.paints import SPECIES, mistaken, paint, table
from zsl_jax.data.cells import write_csv

TRAITS = [
    ["class", "a", "b", "c"],
    *([n, i >> 2, i >> 1 & 1, i & 1] for i, n in enumerate(SPECIES)),
]


@pytest.fixture
def zsl(command, paints):
    def call(line, status=0):
        outcome = command(*line.split())
        assert outcome.status == status, outcome.err
        return outcome

    paint("new/{name}-{n}.png", count=2)
    return call


@pytest.fixture
def run(zsl):
    """It has no label, so it takes foxes for dogs."""
    paint("photos/{name}-{n}.png")
    zsl("train photos --classes species.txt --out run")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("labelled", "wrong"), [((), {"fox"}), (("dog", "fox"), set()), (SPECIES, set())]
)
def test_none_some_or_all_may_be_labelled(zsl, labelled, wrong):
    paint("photos/{name}/{n}.png", labelled)
    paint("photos/{name}-{n}.png", [name for name in SPECIES if name not in labelled])
    zsl("train photos --classes species.txt --folds 1 --out run")
    zsl("predict run new --out found.csv")
    rows = table("found.csv")
    assert json.loads(Path("run/results.json").read_text())["method"] == "fused"
    assert (len(rows), mistaken(rows)) == (16, wrong)
    assert {row["class"] for row in rows if row["seen"] == "True"} == set(labelled)


def test_only_new_photographs_are_encoded(zsl, run, paints):
    assert paints.images == 32
    shutil.copy("new/cow-0.png", "photos")
    zsl("predict run photos")
    assert paints.images == 33


def test_classes_are_added_by_name_in_the_runs_own_prompt(zsl, paints):
    paint("new/{name}-{n}.png", ["okapi"])
    zsl("train new --classes species.txt --prompt a-wild-{name} --out run")
    Path("more.txt").write_text("Okapi_calf\nZEBRA\n")
    rows = zsl_jax.predict("run", "new", classes="more.txt")
    assert {row["class"] for row in rows if "okapi" in row["id"]} == {"Okapi_calf"}
    assert {row["class"] for row in rows if "zebra" in row["id"]} == {"zebra"}
    assert "a-wild-Okapi calf" in paints.texts
    Path("more.txt").write_text("zebar\n")
    assert "Did you mean 'zebra'?" in zsl("predict run new --classes more.txt").err


def test_reject_gives_strange_and_damaged_images_a_row_with_no_class(zsl, run):
    paint("new/{name}-{n}.png", ["empty"], 1)
    Path("new/cut.png").write_bytes(Path("new/cow-0.png").read_bytes()[:50])
    assert "cut.png" in zsl("predict run new --out all.csv").err
    assert [row["id"] for row in table("all.csv") if not row["class"]] == ["cut.png"]
    zsl("predict run new --reject 0.01 --out kept.csv")
    rows = {row["id"]: row for row in table("kept.csv")}
    assert len(rows) == 18
    assert list(rows["cut.png"].values()) == ["cut.png", "1", "", "", "False", "", "", "False"]
    assert rows["empty-0.png"]["class"] == ""
    assert sum(bool(row["class"]) for row in rows.values()) >= 15
    assert "cut.png" in zsl("predict run new/cut.png", status=2).err
    assert zsl("predict run new/cut.png --reject 0.01").out.endswith("cut.png,1,,,False,,,False\n")


def test_a_run_is_taught_twice_and_the_old_one_stays(zsl, run):
    before = contents("run")
    paint("more/{name}/{n}.png", ["fox", "dog"], 3)
    Path("more/fox").rename("more/Fox")
    assert (
        "Labels: 6 (before: 0), classes: 8, new ones: none"
        in zsl("teach run more --out second").out
    )
    assert mistaken(zsl_jax.predict("second", "new")) == set()
    assert contents("run") == before

    paint("blank/{name}/{n}.png", ["empty"], 3)
    paint("new/{name}-{n}.png", ["empty", "okapi"])
    Path("more.txt").write_text("okapi")
    said = zsl("teach second blank --classes more.txt --out third").out
    assert "Labels: 9 (before: 6), classes: 10, new ones: 'okapi', 'empty'" in said
    assert mistaken(zsl_jax.predict("third", "new")) == set()

    paint("test/{name}/{n}.png", ["fox", "empty", "okapi"])
    figures = json.loads(zsl("evaluate third test --json").out)
    assert (figures["seen"], figures["unseen"]) == ([100], [100])
    assert "no test labels" in zsl("evaluate third", status=2).err
    assert "fused" in zsl("report third").out
    assert "6 of the 6 scored samples" in zsl("evaluate third more").err
    assert "Labels: 9 (before: 9)" in zsl("teach third blank --out fourth").out


def test_a_model_with_traits_gains_a_class_that_has_none(zsl):
    write_csv(Path("traits.csv"), TRAITS)
    paint("photos/{name}/{n}.png", SPECIES[:6])
    paint("blank/{name}/{n}.png", ["empty"], 3)
    paint("test/{name}/{n}.png", ["empty", "fox", "okapi", "zebra"])
    Path("more.txt").write_text("okapi")
    zsl("train photos --classes traits.csv --folds 1 --out run")
    zsl("teach run blank --out taught")
    assert mistaken(zsl_jax.predict("taught", "test", classes="more.txt")) == set()
    assert json.loads(zsl("evaluate taught test --classes more.txt --json").out)["h"] == [100]
    zsl("predict taught test --classes traits.csv --out review.html")


def test_a_new_class_is_known_by_its_name_too(zsl, run):
    paint("more/{name}/{n}.png", ["okapi"])
    paint("more/other/{n}.png", ["empty"])
    model = zsl_jax.teach("run", "more", "taught").model()
    assert model.class_names[-2:] == ("okapi", "other")
    assert model.classes.has_name_vector[-2]


def test_evaluate_uses_the_runs_own_encoder(zsl):
    zsl("train new --classes species.txt --model other/siglip --out run")
    paint("test/{name}/{n}.png", ["cow", "wolf"])
    Path("test/wolf").rename("test/tiger")
    assert json.loads(zsl("evaluate run test --json").out)["zsl"] == [50]
    assert zsl_jax.evaluate("run", "test")["zsl"] == [50]


def test_a_typed_table_of_images_teaches_and_its_last_version_counts(zsl, run):
    Path("first.csv").write_text("image,class\nnew/fox-0.png,cow\nnew/dog-0.png,dog\n")
    Path("new/then.csv").write_text("Image;Class\nfox-0.png;fox\nfox-1.png;\ngone.png;cow\n")
    assert "gone.png" in zsl("teach run first.csv new/then.csv --out taught").err
    model = zsl_jax.load_model("taught")
    counts = dict(zip(model.class_names, model.counts, strict=True))
    assert {name: count for name, count in counts.items() if count} == {"dog": 1, "fox": 1}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("teach run new --out taught", "in a subfolder"),
        ("teach run --out taught", "nothing to teach"),
        ("teach run new --out run --overwrite", "stays as it is"),
        ("teach run texts.csv --out taught", "trained on images"),
        ("teach run unnamed.csv --out taught", "column 'image'"),
        ("predict run texts.csv", "trained on images"),
        ("predict run new --coverage 0.9", "needs held-out labelled samples"),
        ("predict run new --reject 5", "above 0 and below 1"),
        ("predict run new --out found.pdf", ".parquet or .html"),
    ],
)
def test_refusals(zsl, run, line, message):
    Path("texts.csv").write_text("class,text\nfox,a red dog\n")
    Path("unnamed.csv").write_text("file,class\nnew/fox-0.png,fox\n")
    assert message in " ".join(zsl(line, status=2).err.split())
    assert not Path("taught").exists()
