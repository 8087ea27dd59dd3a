"""Times several sides in one run, taking turns, so that the machine's noise falls on all alike."""

import statistics
import time
from collections.abc import Callable, Mapping

import torch

Side = Callable[[], object]


def _on_host(side: Side, calls: int) -> Callable[[], float]:
    def timed() -> float:
        start = time.perf_counter()
        for _ in range(calls):
            side()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    return timed


def _in_graph(side: Side, calls: int) -> Callable[[], float]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            side()
    replay = _on_host(graph.replay, 1)
    return lambda: replay() / calls


def contest(
    sides: Mapping[str, Side], seconds: float = 0.2, rounds: int = 5, graphs: frozenset[str] = frozenset()
) -> dict[str, float]:
    """Each side's median seconds for one call. A side takes about `seconds` in all, and at least one call a round.

    The sides named in `graphs` are captured in a CUDA graph. The others, such as one that reads back, run eagerly.
    """
    timers = {}
    for name, side in sides.items():
        _on_host(side, 1)()
        once = _on_host(side, 1)()
        if once < 1e-4:
            once = _on_host(side, 20)()
        calls = max(1, int(seconds / rounds / once))
        timers[name] = _in_graph(side, min(calls, 1000)) if name in graphs else _on_host(side, calls)
    times = [{name: timer() for name, timer in timers.items()} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in times) for name in sides}
