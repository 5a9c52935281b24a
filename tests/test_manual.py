"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

import zsl_jax
from tests.helpers import QUICK
from zsl_jax.methods import method_options

ROOT = Path(__file__).parents[1]
PARTS = ("core", "data", "encoders", "methods", "nets", "report", "testing")
PAGES = {
    str(path.relative_to(ROOT)): path for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
}


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize("page", sorted(page for page in PAGES if blocks(page, "python")))
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(blocks(page, "python")), page, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("page", sorted(page for page in PAGES if blocks(page, "sh")))
def test_commands_have_real_flags_and_options(page, command):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    for words in (shlex.split(line, comments=True) for line in lines):
        if "zsl" not in words:
            continue
        arguments = words[words.index("zsl") + 1 :]
        status, _, err = command(*arguments, "--help")
        assert status == 0, err
        method = (
            arguments[arguments.index("--method") + 1]
            if "--method" in arguments
            else "prototypical"
        )
        for option in re.findall(r"--(?:set|grid) (\w+)=", " ".join(arguments)):
            assert option in method_options(method)


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_public_name_and_method_is_in_the_manual():
    api, methods = PAGES["docs/python.md"].read_text(), PAGES["docs/methods/README.md"].read_text()
    names = [*zsl_jax.__all__, *(name for p in PARTS for name in getattr(zsl_jax, p).__all__)]
    assert [name for name in names if not re.search(rf"`{name}[`(]", api)] == []
    assert [name for name in QUICK if f"`{name}`" not in methods] == []


def test_every_public_function_has_an_example():
    examples = "".join(block for page in PAGES for block in blocks(page, "python"))
    homes = (zsl_jax, *(getattr(zsl_jax, part) for part in PARTS))
    public = {name for home in homes for name in home.__all__ if name.islower()}
    # These need a download or files, or never return. Their own tests run them.
    public -= {"download", "embed_images", "embed_text", "stream_images", "serve"}
    assert {name for name in public if not re.search(rf"\b{name}[(\n]", examples)} == set()
