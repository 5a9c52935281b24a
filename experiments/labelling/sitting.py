"""`zsl label` in a process of its own, and the requests that its page would make."""

import contextlib
import http.client
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Any


class RefusedError(Exception):
    """With the message that the page would show."""


class Sitting:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        found = re.search(r"http://([^/]+)(\S+)", process.stdout.readline())  # type: ignore[union-attr]
        if not found:
            raise SystemExit("zsl label did not start.")
        self.process, self.address, self._path = process, found[0], found[2]
        self._connection = http.client.HTTPConnection(found[1])

    def ask(self, path: str, **body: Any) -> Any:
        headers = {"tab": "experiment", "content-type": "application/json"}
        method, data = ("POST", json.dumps(body).encode()) if body else ("GET", None)
        with contextlib.closing(self._connection):
            self._connection.request(method, self._path + path, data, headers)
            answer = json.loads(self._connection.getresponse().read())
        if answer and "error" in answer:
            raise RefusedError(answer["error"])
        return answer

    def next(self, kind: str = "next") -> dict[str, Any]:
        return self.ask("samples", kind=kind)["samples"][0]

    def label(self, rows: list[int], name: str) -> dict[str, Any]:
        return self.ask("change", do="label", rows=rows, name=name)["status"]

    def settled(self) -> dict[str, Any]:
        """Waits until the guesses have taken in every sample and every label."""
        while (status := self.ask("status"))["isBehind"] or status["encoded"] < status["total"]:
            time.sleep(0.05)
        return status


@contextlib.contextmanager
def sitting(*arguments: object, environment: Mapping[str, str] | None = None) -> Iterator[Sitting]:
    command = [sys.executable, "-m", "zsl_jax", "label", *map(str, arguments), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield Sitting(process)
        finally:
            process.kill()
