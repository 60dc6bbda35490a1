import os
import signal

import hypothesis
import pytest

import curricula
from tests import samples

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
hypothesis.settings.load_profile("seeded")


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
