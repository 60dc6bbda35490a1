"""The multitask paper's networks as anyone would write them: one `nn.Module`, trained alone."""

import itertools
import time

import torch
from torch import nn
from torch.nn import functional as F


class Classifier(nn.Module):
    def __init__(self, size, inputs=784, depth=4):
        super().__init__()
        sizes = [inputs, *[size] * depth, 4]
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in itertools.pairwise(sizes))
        self.controls = nn.ModuleList(nn.Linear(4, b) for b in sizes[1:])

    def forward(self, x, control):
        for layer, q in zip(self.layers[:-1], self.controls):
            x = F.elu(layer(x) + q(control))
        return torch.sigmoid(self.layers[-1](x) + self.controls[-1](control))


class Autoencoder(nn.Module):
    def __init__(self, size, side=28):
        super().__init__()
        self.side = side
        self.first = nn.ModuleList(nn.Conv2d(1, size, 3, padding=1) for _ in range(2))
        self.second = nn.Conv2d(size, 4, 3, padding=1)
        self.third = nn.ConvTranspose2d(4, size, 2, stride=2)
        self.fourth = nn.ConvTranspose2d(size, 2, 2, stride=2)
        units = [size * (side // 2) ** 2, 4 * (side // 4) ** 2, size * (side // 2) ** 2, 2 * side**2]
        self.controls = nn.ModuleList(nn.Linear(4, each) for each in units)

    def forward(self, x, control):
        def plus(net, i):
            return net + self.controls[i](control).view_as(net)

        images = x.view(-1, 2, 1, self.side, self.side)
        x = F.relu(plus(sum(F.max_pool2d(conv(images[:, i]), 2) for i, conv in enumerate(self.first)), 0))
        x = F.relu(plus(F.max_pool2d(self.second(x), 2), 1))
        x = F.relu(plus(self.third(x), 2))
        return torch.sigmoid(plus(self.fourth(x), 3)).flatten(1)


def seconds(env, model, device="cpu", steps=100):
    """The time of one step on a batch of 96 patterns in all contexts."""
    model = model.to(device)
    inputs, answers, routes, controls = (
        torch.tensor(array, device=device) for array in (env.inputs, env.answers, env.routes, env.controls)
    )
    contexts = torch.arange(96, device=device) % len(routes)
    control, route = controls[contexts], routes[contexts]
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    batches = torch.randperm(len(env), device=device)[: 96 * steps].view(-1, 96)
    for repeat in (batches[:5], batches):  # the first warms up
        start = time.perf_counter()
        for rows in repeat:
            target = (answers[rows[:, None], route] * (route >= 0)[..., None]).flatten(1)
            loss = F.smooth_l1_loss(model(inputs[rows], control), target)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        loss.item()
    return (time.perf_counter() - start) / steps
