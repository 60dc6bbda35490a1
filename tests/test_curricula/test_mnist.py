import functools
import hashlib
import http.server
import socket
import threading

import numpy as np
import pooch
import pytest

import curricula
from curricula import InputError, load_mnist
from curricula.environments import mnist
from tests.samples import write_digits


@pytest.mark.parametrize(("inside", "packed"), [("", False), ("raw", True), ("FashionMNIST/raw", False)])
def test_folder_layouts(digits, tmp_path, monkeypatch, inside, packed):
    write_digits(tmp_path / inside, packed)
    monkeypatch.setenv("SIMNET_MNIST_DIR", str(tmp_path))
    assert all(
        np.array_equal(a, b) for ours, theirs in zip(load_mnist(), load_mnist(digits)) for a, b in zip(ours, theirs)
    )


def test_a_choice_of_data_sets_or_none_is_an_error(tmp_path):
    with pytest.raises(InputError, match="no MNIST-format files"):
        load_mnist(tmp_path)
    for name in ("MNIST", "FashionMNIST"):
        write_digits(tmp_path / name / "raw")
    with pytest.raises(InputError, match="several data sets"):
        load_mnist(tmp_path)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    "damage", [lambda data: data[:-30], lambda data: b"<!DOCTYPE html><title>Sign in</title>", lambda data: b""]
)
def test_damaged_files_say_what_to_do(tmp_path, packed, damage):
    path = next(write_digits(tmp_path, packed).glob("train-images*"))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"train-images.*SIMNET_MNIST_DIR"):
        load_mnist(tmp_path)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A loopback server in place of the real mirrors."""
    served = write_digits(tmp_path / "served")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        sums = {name: hashlib.md5((served / f"{name}.gz").read_bytes()).hexdigest() for name in mnist.CHECKSUMS}
        monkeypatch.setattr(mnist, "CHECKSUMS", sums)
        monkeypatch.setattr(
            mnist, "MIRRORS", [f"http://127.0.0.1:{server.server_port}/{path}" for path in ("gone/", "")]
        )
        monkeypatch.setattr(pooch, "os_cache", lambda _: tmp_path / "cache")
        monkeypatch.delenv("SIMNET_MNIST_DIR", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield served
        server.shutdown()


def test_it_downloads_once_from_the_first_mirror_that_works(mirror):
    first = load_mnist()
    for path in mirror.iterdir():
        path.unlink()
    assert np.array_equal(load_mnist()[0][0], first[0][0])


def test_a_page_in_place_of_the_data_is_refused_and_not_kept(mirror, tmp_path):
    next(mirror.glob("train-images*")).write_text("<html>")
    with pytest.raises(InputError, match=r"checksum.*SIMNET_MNIST_DIR"):
        load_mnist()
    assert not list((tmp_path / "cache").iterdir())


def test_no_network(mirror, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(mnist, "MIRRORS", [f"http://127.0.0.1:{closed.getsockname()[1]}/"])
        with pytest.raises(InputError, match=r"could not download.*SIMNET_MNIST_DIR"):
            load_mnist()


def test_parity_and_magnitude(digits):
    env, labels = curricula.parity_magnitude(folder=digits), load_mnist(digits)[0][1]
    labels = labels[(labels > 0) & (labels < 9)]
    assert np.array_equal(env.features["parity"][:, 1], labels % 2) and np.array_equal(
        env.features["magnitude"][:, 1], labels > 4
    )


def test_untaught_digits_are_added_to_the_held_out_patterns_alone(digits):
    usual, every = (curricula.parity_magnitude(folder=digits, test_all_digits=each) for each in (False, True))
    labels = load_mnist(digits)[1][1]
    assert np.array_equal(usual.inputs, every.inputs) and len(usual.test) < len(every.test) == len(labels)
    assert np.array_equal(every.test.features["magnitude"][:, 1], labels > 4)


@pytest.mark.usefixtures("real_mnist")
def test_the_real_files():
    (images, labels), (test_images, _) = load_mnist()
    assert images.shape == (60_000, 28, 28) and len(test_images) == 10_000 and labels[:5].tolist() == [5, 0, 4, 1, 9]
