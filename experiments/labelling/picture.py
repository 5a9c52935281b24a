"""python -m experiments.labelling.picture docs/images/label.png, with Chromium and its driver."""

import shutil
import sys
import tempfile
import time
import tomllib
from pathlib import Path

from selenium import webdriver

from experiments.labelling.sitting import sitting
from zsl_jax.data.cells import write_csv

_LABELS, _WINDOW = 21, {"width": 1040, "height": 660, "deviceScaleFactor": 1.5, "mobile": False}


def main(out: str) -> None:
    messages = tomllib.loads(Path(__file__).with_name("messages.toml").read_text(encoding="utf-8"))
    truth = {text: name for name, texts in messages.items() for text in texts}
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    for flag in (
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        "--hide-scrollbars",
    ):
        options.add_argument(flag)
    with tempfile.TemporaryDirectory() as scratch:
        inbox, classes, run = (Path(scratch, name) for name in ("inbox.csv", "classes.txt", "run"))
        write_csv(inbox, [["text"], *zip(truth)])
        classes.write_text("\n".join(messages), encoding="utf-8")
        service = webdriver.ChromeService(shutil.which("chromedriver"))
        with (
            sitting(inbox, "--classes", classes, "--out", run) as s,
            webdriver.Chrome(options, service) as browser,
        ):
            for _ in range(_LABELS):
                sample = s.next("random")
                s.label([sample["row"]], truth[sample["text"]])
            s.settled()
            s.ask("leave", now=True)
            browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", _WINDOW)
            browser.get(s.address)
            while not browser.find_elements("css selector", ".guess"):
                time.sleep(0.1)
            browser.save_screenshot(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
