"""The page of `agentjailctl ui` with a million audit rows, against the same with 10,000."""

import time
from collections.abc import Callable, Iterator

from harness import Bench, Row, Timing, compare
from support.page import Client, add_rows

ROUNDS = 15
STEPS: dict[str, Callable[[Client], object]] = {
    "a timeline": lambda page: page.call("GET", "rows", sandbox=f"{3:016x}"),
    "the newest refusals": lambda page: page.call("GET", "rows", verdict="deny"),
    "a refresh of the charts": lambda page: page.overview(),
    "a search of every row": lambda page: page.rows(text="absent"),
}


def milliseconds(step: Callable[[Client], object], page: Client) -> float:
    started = time.perf_counter()
    step(page)
    return (time.perf_counter() - started) * 1000


def measure(bench: Bench) -> Iterator[Row]:
    pages = []
    for count in (1_000_000, 10_000):
        box = bench.box()
        add_rows(box, count)
        pages.append(Client(box))
    large, small = (Timing([milliseconds(Client.overview, page)]) for page in pages)
    yield compare("Page: complete charts at first, 1,000,000 rows against 10,000", large, small)
    for name, step in STEPS.items():
        rounds = [[milliseconds(step, page) for page in pages] for _ in range(ROUNDS)]
        large, small = map(Timing, zip(*rounds))
        yield compare(f"Page: {name}, 1,000,000 rows against 10,000", large, small)
