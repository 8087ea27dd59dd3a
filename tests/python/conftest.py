"""The `device` fixture: one test body runs on the devices of RUDAJIT_TEST_DEVICES, by default cpu, sim and cuda."""

import os
from contextlib import nullcontext

import pytest
from support import Device

import rudajit as rj

DEVICES = os.environ.get("RUDAJIT_TEST_DEVICES", "cpu,sim,cuda").split(",")


@pytest.fixture(params=DEVICES)
def device(request):
    kind, _, detail = request.param.partition(":")
    if kind == "cuda":
        request.getfixturevalue("gpu")
    with rj.simulate(detail or "sm_90") if kind == "sim" else nullcontext():
        yield Device(request.param)


@pytest.fixture
def gpu():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("there is no GPU, so no test runs on cuda")
    return Device("cuda")


def pytest_collection_modifyitems(items):
    """A machine that tests only its GPU may have no host compiler."""
    if all(name.startswith("cuda") for name in DEVICES):
        items[:] = [item for item in items if {"device", "gpu"} & set(item.fixturenames)]
