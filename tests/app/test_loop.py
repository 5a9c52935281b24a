"""Predict, review in a browser, correct, teach, and predict better."""

from pathlib import Path

from selenium.webdriver import Keys

import zsl_jax
from tests.encoders.paints import Paints, mistaken, paint


def test_corrections_from_the_page_mend_the_predictions(tab, tmp_path, monkeypatch, command):
    def zsl(line):
        outcome = command(*line.split())
        assert outcome.status == 0, outcome.err

    Paints.install(tmp_path, monkeypatch)
    paint("photos/{name}-{n}.png", count=3)
    paint("later/{name}-{n}.png")
    Path("photos/cut.png").write_bytes(b"no image")
    zsl("train photos --classes species.txt --out run")
    zsl("predict run photos --out review.html")
    assert mistaken(zsl_jax.predict("run", "later")) == {"fox"}

    tab.browser.get((tmp_path / "review.html").as_uri())
    tab.wait(lambda: tab.find("#sample img").get_property("naturalWidth") == 8)
    tab.show(str(zsl_jax.load_model("run").class_names.index("dog")))
    for _ in range(6):
        tab.press("c", tab.current()[:3], Keys.ENTER)
    assert sorted(tab.labels().values()) == ["dog"] * 3 + ["fox"] * 3

    zsl("teach run corrections.csv --out taught")
    assert mistaken(zsl_jax.predict("taught", "later")) == set()
