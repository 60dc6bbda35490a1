"""MNIST, and the environments made from it."""

import gzip
import math
import os
import zlib
from pathlib import Path

import numpy as np

from curricula import checks
from curricula.checks import InputError
from curricula.environments.cued import CuedEnvironment, Routing
from curricula.environments.environment import Environment

MIRRORS = ("https://ossci-datasets.s3.amazonaws.com/mnist/", "https://storage.googleapis.com/cvdf-datasets/mnist/")
CHECKSUMS = {
    "train-images-idx3-ubyte": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte": "d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte": "9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte": "ec29112dd5afa0611ce80d1b7f02629c",
}
MAX_BYTES = 2**31
_ADVICE = f"Fetch the four files from {MIRRORS[0]} into a folder, and set SIMNET_MNIST_DIR to it"

Digits = tuple[np.ndarray, np.ndarray]


def load_mnist(folder: str | os.PathLike[str] | None = None) -> tuple[Digits, Digits]:
    """Training and test sets, each as uint8 (images, labels).

    They come from `folder`, or else from `SIMNET_MNIST_DIR`. With neither, MNIST is downloaded once.

    >>> (images, labels), held_out = curricula.load_mnist()
    >>> images.ndim, labels.ndim
    (3, 1)
    """
    folder = folder or os.environ.get("SIMNET_MNIST_DIR")
    paths = _find(Path(folder).expanduser()) if folder else [_download(name) for name in CHECKSUMS]
    sets = []
    for image_path, label_path in (paths[:2], paths[2:]):
        images, labels = _read_idx(image_path, 3), _read_idx(label_path, 1)
        if len(images) != len(labels):
            raise InputError(f"{image_path} has {len(images)} images, but {label_path} has {len(labels)} labels")
        sets.append((images, labels))
    return sets[0], sets[1]


def _find(folder: Path) -> list[Path]:
    # The last pattern is torchvision's root folder, such as MNIST/raw or FashionMNIST/raw.
    for places in ([folder], [folder / "raw"], sorted(folder.glob("*/raw"))):
        holding = {place: files for place in places if (files := _files_in(place))}
        if len(holding) > 1:
            raise InputError(f"{folder} holds several data sets: set SIMNET_MNIST_DIR to one of {[*map(str, holding)]}")
        for place, files in holding.items():
            if missing := [name for name in CHECKSUMS if name not in files]:
                raise InputError(f"{place} lacks {missing[0]} (or .gz). {_ADVICE}")
            return [files[name] for name in CHECKSUMS]
    raise InputError(f"{folder} holds no MNIST-format files. {_ADVICE}")


def _files_in(place: Path) -> dict[str, Path]:
    paths = sorted((path for path in place.glob("*") if path.is_file()), reverse=True)  # an unpacked file wins
    named = {path.name.lower().removesuffix(".gz").replace(".idx", "-idx"): path for path in paths}
    return {name: path for name, path in named.items() if name in CHECKSUMS}


def _download(name: str) -> Path:
    import pooch

    cause = ""
    for mirror in MIRRORS:
        try:
            fetch = pooch.HTTPDownloader(timeout=30)
            cache = pooch.os_cache("simnet-curricula")
            return Path(
                pooch.retrieve(f"{mirror}{name}.gz", f"md5:{CHECKSUMS[name]}", f"{name}.gz", cache, None, fetch)
            )
        except ValueError:
            cause = "what arrived has the wrong checksum, so it was cut off or is another page"
        except OSError as error:
            cause = f"{type(error).__name__} from {mirror}"
    raise InputError(f"could not download {name}.gz: {cause}. {_ADVICE}")


def _read_idx(path: Path, axes: int) -> np.ndarray:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            header = file.read(4 + 4 * axes)
            if header[:4] != bytes([0, 0, 8, axes]) or len(header) < 4 + 4 * axes:
                raise InputError(f"{path} is not an IDX file of {axes} axes: it starts with {header!r}. {_ADVICE}")
            shape = np.frombuffer(header, ">u4", offset=4).tolist()
            if not 0 < (size := math.prod(shape)) <= MAX_BYTES:
                raise InputError(f"{path} declares {size:,} bytes, and must hold 1 to {MAX_BYTES:,}")
            data = file.read(size + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged or cut off ({error}). {_ADVICE}") from None
    if len(data) != size:
        raise InputError(f"{path} is damaged or cut off: it should hold {size:,} bytes of data. {_ADVICE}")
    return np.frombuffer(data, np.uint8).reshape(shape)


def _pixels(images: np.ndarray) -> np.ndarray:
    scaled = images / np.float32(255)
    scaled.flags.writeable = False  # spares the environment a copy
    return scaled


def labelled_mnist(folder: str | None = None, border: int = 0) -> Environment:
    """All the images, with so many blank pixels around them, and their classes as the one task `label`."""

    def build(digits: Digits, test: Environment | None) -> Environment:
        images = np.pad(digits[0], ((0, 0), (border, border), (border, border)))
        return Environment(_pixels(images), {"label": digits[1][:, None] == np.unique(train[1])}, test=test)

    train, test = load_mnist(folder)
    return build(train, build(test, None))


def parity_magnitude(
    cued: bool = True, measured: int | None = 1000, folder: str | None = None, test_all_digits: bool = False
) -> Environment:
    """Digits 1 to 8, as even or odd and as small or big. Uncued, each feature has a response group of its own.

    `test_all_digits` leaves the 0s and 9s, which are never taught, among the held-out patterns.
    `measured` is as in `Environment`, and `folder` as in `load_mnist`.

    >>> curricula.parity_magnitude(cued=False).tasks
    ('parity', 'magnitude')
    """
    checks.flag("test_all_digits", test_all_digits)

    def build(digits: Digits, test: Environment | None) -> Environment:
        keep = ((digits[1] >= 1) & (digits[1] <= 8)) | (test_all_digits and test is None)
        labels = digits[1][keep]
        features = {"parity": np.eye(2)[labels % 2], "magnitude": np.eye(2)[(labels > 4).astype(int)]}
        kind: type = CuedEnvironment if cued else Environment
        return kind(_pixels(digits[0][keep]), features, test=test, measured=measured)

    train, test = load_mnist(folder)
    return build(train, build(test, None))


def image_routing(measured: int | None = 400, folder: str | None = None) -> Routing:
    """Two digits, `first` and `second`, to be copied to `left` or `right`. Two fixed shuffles pair them.

    `measured` is as in `Environment`, and `folder` as in `load_mnist`.

    >>> curricula.image_routing().tasks[0]
    'first>left'
    """

    def build(digits: Digits, test: Routing | None) -> Routing:
        rng = np.random.default_rng(0)
        pairs = np.stack([rng.permutation(len(digits[0])) for _ in range(2)], axis=1)
        return Routing(_pixels(digits[0][pairs]), ("first", "second"), test=test, measured=measured)

    train, test = load_mnist(folder)
    return build(train, build(test, None))
