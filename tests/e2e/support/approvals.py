"""The person's side of the approval queue."""

import json
import subprocess
from typing import Any

from .box import PATIENCE, Box, Result, wait_until


def waiting(box: Box, *flags: str) -> list[Any]:
    return [json.loads(line) for line in box.ctl("approvals", "--json", *flags).ok().splitlines()]


def next_request(box: Box) -> Any:
    (request,) = wait_until(lambda: waiting(box), "a request", PATIENCE)
    return request


def answer(box: Box, verb: str = "approve", *flags: str) -> Any:
    request = next_request(box)
    box.ctl(verb, request["id"], *flags).ok()
    return request


def finish(process: subprocess.Popen[str], input: str = "") -> Result:
    out, err = process.communicate(input, PATIENCE)
    return Result(process.returncode, out, err)
