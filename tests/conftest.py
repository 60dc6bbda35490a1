import os
import signal
import socket
import sys

import hypothesis
import pytest

import curricula
from simnet.runtime import devices
from tests import samples

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
hypothesis.settings.load_profile("seeded")


def loopback_only(event, arguments):
    """An audit hook, which fails whatever would look up or reach another machine."""
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
        address = arguments if event == "socket.getaddrinfo" else arguments[1]
        if isinstance(address, tuple) and address[0] not in (None, "", "localhost", "127.0.0.1", "::1"):
            pytest.fail(f"a test tried to reach {address[0]}")


sys.addaudithook(loopback_only)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not devices.find():
        pytest.skip("no GPU")


@pytest.fixture(scope="session", autouse=True)
def no_downloads():
    """The tests' own processes have no hook, so they get a proxy that refuses every connection."""
    with socket.socket() as closed, pytest.MonkeyPatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        patch.setenv("no_proxy", "127.0.0.1")
        for name in ("http_proxy", "https_proxy"):
            patch.setenv(name, f"http://127.0.0.1:{closed.getsockname()[1]}")
        yield


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell starts background jobs with Ctrl-C ignored, and the tests' own processes would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def retina():
    return curricula.what_where()


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    """A folder of small, generated files in MNIST's format."""
    return samples.write_digits(tmp_path_factory.mktemp("digits"))


@pytest.fixture
def real_mnist():
    if not os.environ.get("SIMNET_MNIST_DIR"):
        pytest.skip("SIMNET_MNIST_DIR is not set")
