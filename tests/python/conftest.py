"""The `device` fixture: one test body runs on the devices of RUDAJIT_TEST_DEVICES, by default cpu, sim and cuda."""

import pytest
from support import DEVICES, Device, open_device


@pytest.fixture(params=DEVICES)
def device(request):
    yield from open_device(request)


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
