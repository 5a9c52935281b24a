"""Made-up reviews, and a browser's tab as a person uses it."""

import dataclasses

import numpy as np
from selenium.webdriver import ActionChains
from selenium.webdriver.support.ui import Select, WebDriverWait

from zsl_jax.app.page import review_page
from zsl_jax.app.review import Review
from zsl_jax.data.cells import cell_text
from zsl_jax.data.tables.sheet import open_table

CLASSES = ["refund", "late parcel", "lost parcel", "password", "invoice"]


def made_up(samples=7, **changes):
    """Sample `s{i}` has the guesses i, i + 1 and i + 2, and less doubt than the one before."""
    rows, texts = np.arange(samples), [f"question {row}" for row in range(samples)]
    classes = len(changes.get("class_names", CLASSES))
    review = Review(
        origin="/desk/inbox.csv",
        kind="text",
        class_names=CLASSES,
        seen=np.arange(classes) != 1,
        ids=[f"s{row}" for row in rows],
        sources=texts,
        previews=texts,
        top_classes=(rows[:, None] + np.arange(3)[None]) % classes,
        top_probabilities=np.tile(np.float32([0.6, 0.3, 0.004]), (samples, 1)),
        doubt=-rows.astype(np.float32),
        rejected=np.zeros(samples, bool),
        unreadable=np.zeros(samples, bool),
        neighbours=np.zeros((samples, 0), int),
    )
    return dataclasses.replace(review, **changes)


class Tab:
    def __init__(self, browser, folder):
        self.browser, self.folder = browser, folder
        behaviour = {"behavior": "allow", "downloadPath": str(folder)}
        browser.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)

    def open(self, review):
        path = self.folder / "review.html"
        path.write_text(review_page(review), encoding="utf-8")
        self.browser.get(path.as_uri())

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.browser.execute_script(script, selector)

    def current(self):
        return self.texts("#sample h2 bdi")[0]

    def show(self, value):
        Select(self.find("#filter")).select_by_value(value)

    def wait(self, condition):
        WebDriverWait(self.browser, 60, 0.02).until(lambda _: condition())

    def download(self):
        """The header and the rows, as the library's reader gives them."""
        path = self.folder / "corrections.csv"
        path.unlink(missing_ok=True)
        self.press("d")
        self.wait(lambda: path.exists() and path.stat().st_size)
        table = open_table(path)
        return [table.header, *(tuple(map(cell_text, row.cells)) for row in table.rows())]

    def labels(self):
        return {row[0]: row[1] for row in self.download()[1:]}
