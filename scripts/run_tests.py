#!/usr/bin/env python3
"""Runs each test case of a doctest program in a process of its own, several at a time.

A crash, or an error that spoils a CUDA context, then costs one test and not the rest.
Usage: run_tests.py PROGRAM [DOCTEST_FILTER]...
"""

import os
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from xml.etree import ElementTree

# More processes than this gain nothing on one GPU, and each takes memory there.
MOST_JOBS = 12


@dataclass
class Outcome:
    name: str
    passed: bool
    seconds: float
    output: str


def run_until(deadline: float | None, name: str, command: Sequence[str]) -> Outcome:
    """Runs a command, and ends it if it is still running when time.monotonic() reaches the deadline."""
    start = time.monotonic()
    if deadline is not None and start >= deadline:
        return Outcome(name, False, 0, "not run: out of time")
    timeout = None if deadline is None else deadline - start
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=timeout, check=False)
        output, ending = done.stdout, f"exit status {done.returncode}" if done.returncode else ""
    except subprocess.TimeoutExpired as expired:
        output, ending = expired.output or b"", "stopped: out of time"
    return Outcome(name, not ending, time.monotonic() - start, output.decode(errors="replace") + ending)


def report(outcome: Outcome) -> Outcome:
    print(f"{'ok    ' if outcome.passed else 'FAILED'} {outcome.seconds:6.1f} s  {outcome.name}")
    if not outcome.passed:
        print(outcome.output)
    sys.stdout.flush()
    return outcome


def run_together(commands: Sequence[tuple[str, Sequence[str]]], deadline: float | None) -> list[Outcome]:
    """Runs named commands on all cores, and reports each as it ends."""
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MOST_JOBS)) as pool:
        return list(pool.map(lambda command: report(run_until(deadline, *command)), commands))


def run_tests(program: Sequence[str], deadline: float | None = None) -> list[Outcome]:
    listing = subprocess.run([*program, "--list-test-cases", "--reporters=xml"], capture_output=True, check=True)
    names = [case.attrib["name"] for case in ElementTree.fromstring(listing.stdout).iter("TestCase")]
    # Spinning threads of one test would keep those of another off the cores.
    quiet = ["env", "OMP_WAIT_POLICY=passive", *program, "--no-intro"]
    return run_together(
        [(name, [*quiet, f"--first={number}", f"--last={number}"]) for number, name in enumerate(names, 1)], deadline
    )


def summarize(outcomes: Sequence[Outcome]) -> int:
    """Prints the closing lines, and returns the exit status."""
    skips = Counter(reason for outcome in outcomes for reason in set(re.findall("skipped: (.+)", outcome.output)))
    for reason, count in skips.items():
        print(f"skipped, in whole or in part, by {count} of the tests: {reason}")
    failed = [outcome.name for outcome in outcomes if not outcome.passed]
    for name in failed:
        print(f"FAILED: {name}")
    print(f"{len(outcomes) - len(failed)} passed, {len(failed)} failed")
    return 1 if failed or not outcomes else 0


if __name__ == "__main__":
    sys.exit(summarize(run_tests(sys.argv[1:])) if len(sys.argv) > 1 else __doc__)
