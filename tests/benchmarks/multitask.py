"""The MNIST studies beside a plain PyTorch loop, which trains only and takes no diagnostics."""

import torch

import curricula
import simnet
import studies
from tests.benchmarks import plain_torch
from tests.benchmarks.timing import best, header, row
from tests.benchmarks.whole_studies import command

STUDIES = {
    "multitask-classifier": (curricula.parity_magnitude, plain_torch.Classifier, (10, 100), None),
    "multitask-autoencoder": (curricula.image_routing, plain_torch.Autoencoder, (5, 30), 100),
}
DIAGNOSTICS = ["mie", "loss_2task", "sd", "ct2", "ct1", "vh", "r2", "mean_loss"]


def plain(name, device):
    """Seconds for the study's 160 networks, from one of each size."""
    environment, model, sizes, steps = STUDIES[name]
    env = environment()
    return 80 * sum(min(plain_torch.seconds(env, model(size), device, steps) for _ in range(2)) for size in sizes)


def diagnostics_share(name):
    training = diagnosing = 0
    for condition in studies.read(name).conditions[::4]:
        runs, count = [], 20 if "classifier" in name else 2
        training += best(
            lambda c=condition, r=runs, n=count: r.append(c.train(replications=n, record_every=None, device="cpu")), 1
        )
        diagnosing += best(lambda r=runs: simnet.diagnose(r[0], DIAGNOSTICS), 1)
    return diagnosing / (training + diagnosing)


def mnist():
    """Both studies in full, through the command, with their diagnostics and reports."""
    header("Study", "Ours, s", "Plain loop, s", "Times faster", "Peak GB", "Final diagnostics' share")
    # Ours first: a child starts with its parent's peak of memory.
    for name, (seconds, memory) in {name: command(name, "--device", "cpu") for name in STUDIES}.items():
        theirs = plain(name, "cpu")
        row(name, seconds, theirs, theirs / seconds, memory, diagnostics_share(name))


def gpu():
    if not torch.cuda.is_available():
        print("No GPU here, so nothing was measured.")
        return
    ours = sum(best(lambda name=name: studies.run(name, device="cuda", set={"recorded": 0}), 1) for name in STUDIES)
    theirs = sum(plain(name, "cuda") for name in STUDIES)
    header("Card", "All 320 networks with diagnostics, s", "Plain loop, s", "Times faster")
    row(torch.cuda.get_device_name(), ours, theirs, theirs / ours)
