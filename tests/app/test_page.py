import contextlib
import csv
import io

import numpy as np
import pytest
from selenium.webdriver import Keys

from tests.app.browsing import made_up
from zsl_jax.app.page import review_page
from zsl_jax.app.review import Examples, Traits
from zsl_jax.data.cells import write_rows
from zsl_jax.encoders.pixels import thumbnail
from zsl_jax.errors import ZslError

AWKWARD = [
    "</script><b>bold</b>",
    "<!-- <script>",
    '"big" cat, \'small\'; "',
    "=1+1",
    "'=quoted",
    "-3",
    "+44 20",
    "@home",
    "'tis",
    "one\u2028two\u2029three",
    'line\n"next" line\r\nlast',
    "\u202eשלום عالم",
    "{{ 7 * 7 }} &amp; \\u0041 🦓 é",
    "__proto__",
    "# a\tb|c",
]


@contextlib.contextmanager
def before_each_page(browser, source):
    script = browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": source})
    yield
    browser.execute_cdp_cmd("Page.removeScriptToEvaluateOnNewDocument", script)


def test_the_most_doubtful_comes_first_with_its_guesses(tab):
    tab.open(made_up(4, doubt=np.array([0.2, 0.1, 0.2, 0.9])))
    assert tab.texts(".row .title") == [f"question {row}" for row in (3, 0, 2, 1)]
    assert tab.texts("#sample .text") == ["question 3"]
    assert tab.texts(".guess bdi") == ["password", "invoice", "refund"]
    assert tab.texts(".guess .share") == ["60%", "30%", "<1%"]
    assert tab.texts("#neighbours *, #traits *, .guess .tag") == []
    tab.press(Keys.DOWN)
    assert tab.texts(".guess:has(.tag) bdi") == ["late parcel"]


def test_keys_confirm_correct_skip_and_undo(tab):
    tab.open(made_up(8))
    tab.press(Keys.ENTER, "2", "3", Keys.DOWN, "c", "PARCEL lo", Keys.ENTER)
    tab.press("c", " gift  card ", Keys.ENTER, "c", "gif", Keys.ENTER, "1", "u")
    assert tab.current() == "s7"
    assert tab.download() == [
        ("id", "class", "text"),
        ("s0", "refund", "question 0"),
        ("s1", "lost parcel", "question 1"),
        ("s2", "invoice", "question 2"),
        ("s4", "lost parcel", "question 4"),
        ("s5", "gift card", "question 5"),
        ("s6", "gift card", "question 6"),
    ]
    # Enter keeps a label that is there, and undoing a change brings the earlier label back.
    tab.press(Keys.UP, Keys.UP, Keys.ENTER, "1", "u", Keys.UP, Keys.UP, "x")
    assert list(tab.labels().items())[3:] == [("s5", "gift card"), ("s6", "gift card")]


def test_typing_gives_only_what_was_meant(tab):
    tab.open(made_up())
    tab.press("c", Keys.ENTER, "ux12", Keys.ESCAPE, "c", "REFUND")
    assert tab.texts("#choices div") == ["refund"]
    tab.press(Keys.ENTER, "c", "parcel", Keys.UP, Keys.ENTER)
    held = {"type": "keyDown", "key": "Enter", "autoRepeat": True}
    tab.browser.execute_cdp_cmd("Input.dispatchKeyEvent", held)
    assert tab.labels() == {"s0": "refund", "s1": "parcel"}


def test_the_mouse_does_it_all_and_leaves_the_keys_working(tab):
    tab.open(made_up())
    for selector in (".guess:nth-child(2)", "#confirm", "#confirm", "#undo", ".row:nth-child(5)"):
        tab.find(selector).click()
    for selector in ("#typed", "#choices div:nth-child(4)", "#skip"):
        tab.find(selector).click()
    tab.press(Keys.ENTER)
    expected = {"s0": "late parcel", "s1": "late parcel", "s4": "password", "s6": "late parcel"}
    assert tab.labels() == expected


def test_the_filter_keeps_the_order(tab):
    tab.open(made_up(12))
    tab.show("1")
    assert tab.texts(".row .title") == ["question 1", "question 6", "question 11"]
    tab.press(Keys.ENTER, "2")
    tab.show("labelled")
    assert tab.texts(".row .note") == ["✓ late parcel", "→ lost parcel"]
    tab.show("open")
    assert len(tab.texts(".row")) == 10
    tab.press("u")
    assert (tab.current(), tab.labels()) == ("s6", {"s1": "late parcel"})


def test_rejected_and_unreadable_samples_get_no_label_by_accident(tab):
    rows = np.arange(4)
    review = made_up(4, unreadable=rows == 0, rejected=(rows == 1) | (rows == 2))
    review.top_probabilities[0], review.top_classes[0], review.doubt[0] = np.nan, -1, np.nan
    tab.open(review)
    notes = ["None of these", "None of these", "password60%", "Can't be read"]
    assert tab.texts(".row .note") == notes
    tab.press(Keys.ENTER, "1", Keys.ENTER, Keys.ENTER, "1", "c")
    assert tab.labels() == {"s2": "lost parcel", "s3": "password"}
    tab.show("rejected")
    assert tab.texts(".row .title") == ["question 1", "question 2"]


def test_labels_survive_a_reload_and_stay_with_their_page(tab):
    tab.open(made_up())
    tab.press("2", "c", "new", Keys.ENTER)
    tab.open(made_up(origin="/desk/other.csv"))
    assert tab.texts("#progress") == ["0 of 7 labelled"]
    tab.press("3")
    tab.open(made_up())
    tab.browser.refresh()
    assert (tab.current(), tab.labels()) == ("s2", {"s0": "late parcel", "s1": "new"})
    assert not tab.find("#unsaved").is_displayed()


@pytest.mark.parametrize(
    "refusal",
    [
        "Object.defineProperty(window, 'localStorage', {get() { throw new DOMException('no') }})",
        "Storage.prototype.setItem = () => { throw new DOMException('full') }",
    ],
    ids=["refused", "full"],
)
def test_it_works_without_storage_and_says_so(refusal, tab):
    with before_each_page(tab.browser, refusal):
        tab.open(made_up())
    tab.press("1", "2")
    assert tab.find("#unsaved").is_displayed()
    assert tab.labels() == {"s0": "refund", "s1": "lost parcel"}


def test_awkward_text_stays_text_and_comes_back_through_the_reader(tab):
    size = len(AWKWARD)
    review = made_up(
        size,
        **dict.fromkeys(("class_names", "ids", "sources", "previews"), AWKWARD),
        origin="/desk/<b>&\udce9.csv",
        neighbours=np.arange(size)[:, None],
        examples=Examples(AWKWARD, np.arange(size), AWKWARD),
        traits=Traits(AWKWARD, np.eye(size)),
    )
    tab.open(review)
    for text in AWKWARD:
        places = "#sample bdi, .text, .guess:first-child bdi, figcaption, tr:nth-child(2) bdi"
        assert tab.texts(places) == [text] * 6
        assert tab.texts("b") == []
        tab.press(Keys.ENTER)
    assert tab.download()[1:] == [(text,) * 3 for text in AWKWARD]
    ours = io.StringIO(newline="")
    write_rows(ours, [(text,) * 3 for text in AWKWARD])
    ours.seek(0)
    with (tab.folder / "corrections.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file))[1:] == list(csv.reader(ours))


def test_space_does_not_hide_a_formula(tab):
    texts = [" =1+1", "\t\x1f\u3000@x", "\r\n-2"]
    tab.open(made_up(3, sources=texts, previews=texts))
    tab.press("1", "1", "c", "=new()", Keys.ENTER)
    assert [row[2] for row in tab.download()[1:]] == ["=1+1", "@x", "-2"]
    assert '"\'=new()","\'-2"' in (tab.folder / "corrections.csv").read_text(encoding="utf-8")


def test_bare_features_are_found_by_id_in_their_origin(tab):
    tab.open(made_up(kind="features", sources=None, previews=[None] * 7, origin="/desk/x.npz"))
    assert tab.texts(".row .title")[:2] == ["s0", "s1"]
    tab.press("1")
    assert tab.download() == [("id", "class", "source"), ("s0", "refund", "/desk/x.npz")]


def test_neighbours_and_traits_say_why(tab):
    traits = {
        "grams": [1000, 1200, 0, 9000, 0],
        "paid": [1, 0, 0, 0, 1],
        "same": [2, 2, 2, 2, 2],
        "days": [1, 9, 20, 0, 0],
        "blank": [np.nan, 5, 0, 0, 0],
        "calls": [0, 3, 3, 1, 2],
        "cents": [500, 510, 0, 0, 0],
    }
    review = made_up(
        2,
        neighbours=np.array([[3, 1, -1], [3, -1, -1]]),
        examples=Examples(list("abcd"), np.array([0, 4, 0, 2]), ["unused", None, "", "not here"]),
        traits=Traits(list(traits), np.array(list(traits.values())).T),
    )
    tab.open(review)
    assert tab.texts("figure > *") == ["not here", "lost parcel", "b", "invoice"]
    assert tab.texts("th") == ["trait", "refund", "late parcel"]
    cells = ["paid", "1", "0", "calls", "0", "3", "days", "1", "9", "grams", "1000", "1200"]
    assert tab.texts("td") == cells
    assert [review_page(review).count(text) for text in ("unused", "not here")] == [0, 1]


def test_ten_thousand_photographs_make_few_nodes(tab):
    size = 10_000
    small, wide = (thumbnail(np.zeros((8, width, 3), np.uint8)) for width in (8, 24))
    paths = [f"/camera/{row}.jpg" for row in range(size)]
    tab.open(made_up(size, kind="image", sources=paths, previews=[small] * (size - 1) + [wide]))
    tab.browser.execute_script("document.getElementById('list').scrollTop = 1e9")
    tab.wait(lambda: "s9999" in tab.texts(".row .title"))
    tab.find(".row:last-child").click()
    tab.wait(lambda: tab.find("#sample img").get_property("naturalWidth") == 24)
    tab.press(Keys.ENTER)
    assert len(tab.texts("body *")) < 300
    assert tab.download() == [("id", "class", "image"), ("s9999", "invoice", "/camera/9999.jpg")]


def test_no_samples_make_an_empty_page(tab):
    tab.open(made_up(0))
    tab.press(Keys.ENTER, "1", "c", "x", "u", "d", Keys.DOWN)
    assert tab.find("#empty").is_displayed()


def test_too_many_samples_are_refused():
    with pytest.raises(ZslError, match=r"inbox\.csv has 30,001 samples.*limit of 30,000"):
        review_page(made_up(30_001))


def test_too_large_a_page_is_refused(monkeypatch):
    monkeypatch.setattr("zsl_jax.app.page.MAX_PAGE_BYTES", 1_000_000)
    with pytest.raises(ZslError, match="would take 3 MB, over the limit of 1"):
        review_page(made_up(2, previews=["x" * 1_500_000] * 2))
