import functools
import hashlib
import http.server
import threading
import zipfile

import pytest
from typer.testing import CliRunner

from zsl_jax import load
from zsl_jax.cli.data import app
from zsl_jax.data import download
from zsl_jax.data.io.downloads import BENCHMARKS
from zsl_jax.errors import ZslError, ZslWarning


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """The address of `tmp_path/xlsa17.zip` on a loopback server, with an empty cache."""
    monkeypatch.setenv("ZSL_DATA_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/xlsa17.zip"
        server.shutdown()


def pack(folder, *prefixes):
    with zipfile.ZipFile(folder.parent / "xlsa17.zip", "w") as archive:
        for prefix in prefixes:
            for path in folder.iterdir():
                archive.writestr(f"{prefix}/{path.name}", path.read_bytes())
    return folder.parent / "xlsa17.zip"


def test_one_download_serves_every_name_in_the_archive(mirror, benchmark):
    archive = pack(benchmark(), "xlsa17/data/CUB", "xlsa17/data/AWA2")
    with pytest.raises(ZslError, match="zsl data download CUB"):
        load("cub")
    reports = []
    download("CUB", mirror, lambda *report: reports.append(report))
    assert reports[-1] == (archive.stat().st_size,) * 2
    archive.unlink()
    assert CliRunner().invoke(app, ["download", "AwA2", "--url", mirror]).exit_code == 0
    assert load("cub").sha256 == load("AwA2").sha256 == load(benchmark()).sha256
    with pytest.raises(ZslError, match=r"has no SUN/att_splits\.mat"):
        download("SUN", mirror)


def test_the_archive_cannot_choose_where_files_go(mirror, benchmark, tmp_path):
    pack(benchmark(), "../../CUB")
    folder = download("CUB", mirror)
    assert {path.parent for path in tmp_path.rglob("*.mat")} == {folder, tmp_path / "bench"}


def test_a_failed_download_can_be_tried_again(mirror, benchmark, tmp_path):
    with pytest.raises(ZslError, match=r"Can't download.*404"):
        download("CUB", mirror)
    (tmp_path / "xlsa17.zip").write_text("<html>Please sign in</html>")
    with pytest.raises(ZslError, match="not a zip archive"):
        download("CUB", mirror)
    assert not list((tmp_path / "cache").iterdir())
    pack(benchmark(), "xlsa17/data/CUB")
    assert load(download("CUB", mirror)).name == "CUB"


def test_an_unknown_name(mirror):
    with pytest.raises(ZslError, match="Did you mean 'CUB'"):
        download("CUBS", mirror)


def test_a_digest_is_checked_even_of_what_is_here(mirror, benchmark, tmp_path):
    digest = hashlib.sha256(pack(benchmark(), "CUB").read_bytes()).hexdigest()
    with pytest.raises(ZslError, match=f"has the SHA-256 {digest}, not 0"):
        download("CUB", mirror, sha256="0" * 64)
    assert not list((tmp_path / "cache").iterdir())
    words = ["download", "CUB", "--url", mirror, "--sha256"]
    statuses = [
        CliRunner().invoke(app, [*words, given]).exit_code
        for given in (digest.upper(), "1" * 64, "12ab", digest)
    ]
    assert statuses == [0, 1, 1, 0]
    assert load("CUB").sha256 == load(benchmark()).sha256


def test_https_is_tried_first(mirror, benchmark, monkeypatch):
    assert all(url.startswith("https://") for url in BENCHMARKS.values())
    pack(benchmark(), "CUB")
    monkeypatch.setitem(BENCHMARKS, "CUB", mirror.replace("http:", "https:"))
    with pytest.warns(ZslWarning, match="https://127.* failed.*plain HTTP"):
        assert load(download("CUB")).name == "CUB"
