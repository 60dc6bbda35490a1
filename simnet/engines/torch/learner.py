"""One stack's parameters, and its steps of learning."""

import itertools
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from simnet.engines.torch.lessons import Lessons
from simnet.engines.torch.optimisers import optimiser
from simnet.learning import pcgrad
from simnet.learning.cohort import Cohort
from simnet.learning.syllabus import Stage
from simnet.model.base import ABSENT, PLASTIC, Model
from simnet.model.messages import Messages
from simnet.model.stacks.base import CACHED, TORCH, Pass, tensor
from simnet.runtime import streams

_WARM_UP = 3
"""Steps that run normally before a CUDA graph is captured, so that libraries and the optimiser have set up."""
_FISHER_BLOCK = 1024


class Learner:
    """Trains a cohort whose networks all keep the same time."""

    def __init__(self, model: Model, cohort: Cohort, lessons: Lessons, device: torch.device) -> None:
        self.model, self.cohort, self.lessons, self.device = model, cohort, lessons, device
        self.stack, self.presented = model.stack(), 0
        self.trials: list[tuple[np.ndarray, np.ndarray]] = []
        """Each step's lessons and responses, if they are kept."""
        start = self.stack.start(cohort.initial_weights(model), cohort.keys, cohort.weights is None)
        self.initial = [tensor(each, device) for each in start]
        learned = self._like(np.broadcast_to(self.stack.learned(), (len(cohort), model.size)))
        self.parameters = [each.clone().requires_grad_(bool(own.any())) for each, own in zip(self.initial, learned)]
        self.present = [torch.ones_like(each, dtype=torch.bool) for each in self.initial]
        self.optimiser = optimiser(cohort.update, self.parameters)

    def _like(self, flat: np.ndarray) -> list[Tensor]:
        return [tensor(each, self.device) for each in self.stack.like(flat)]

    def weights(self) -> np.ndarray:
        """(network, parameter)."""
        return self.stack.flatten([each.detach().cpu().numpy() for each in self.parameters])

    @torch.no_grad()
    def enter(self, stage: Stage, first: bool) -> None:
        """Take a stage's settings, lesions and frozen weights."""
        self.rule, dense = stage.rule, self.cohort.full.dense
        self.plastic: list[Tensor | None] = [None] * len(self.parameters)
        if dense:
            wiring = dense.wiring(self.lessons.env) if self.cohort.wiring is None else self.cohort.wiring
            states = (
                np.ones((len(self.cohort), 1), np.uint8) * wiring * (PLASTIC if stage.states is None else stage.states)
            )
            for i, (state, present) in enumerate(zip(self._like(states), self.present)):
                kept = torch.where(present, self.parameters[i], self.initial[i])
                self.parameters[i].copy_(torch.where(state == ABSENT, 0.0, kept))
                present.copy_(state != ABSENT)
                self.plastic[i] = state == PLASTIC if (state != PLASTIC).any() else None
        rates = self.rule.rates(len(dense.hidden) + 1 if dense else 1)
        self.optimiser.enter(self.rule, np.repeat(rates, len(self.parameters) // len(rates)).tolist(), self.plastic)
        if first:
            self.optimiser.hook(self.cohort.update.start)

    def consolidate(self, order: np.ndarray) -> None:
        """End a phase whose last epoch had these lessons (network, lesson)."""
        update = self.cohort.update
        self.optimiser.hook(
            update.end_of_phase, self._like(self._fisher(order)) if "fisher" in update.variables else None
        )

    def _fisher(self, order: np.ndarray) -> np.ndarray:
        env, model, weights = self.lessons.env, self.model.dense, self.weights()
        assert model
        total = np.zeros_like(weights)
        for network, (views, rows) in enumerate(zip(*np.divmod(order, len(env)))):
            for view in np.unique(views):
                (context, tasks, _), shown = self.lessons.views[view], rows[views == view]
                low, high = model.output.limits(env, env.wanted(context), env.taught(tasks), "plain")
                for block in np.array_split(shown, -(-len(shown) // _FISHER_BLOCK)):
                    messages = Messages(model, weights[network, None], env.stimuli[block], env.controls[context])
                    total[network] += messages.fisher(low[block] == high[block])[0]
        return total / order.shape[1]

    def step(self, lessons: Tensor, shown: Tensor | None = None) -> None:
        """One update, from a batch (network, context, sample). `shown` has inputs and controls in place of theirs."""
        (_, contexts, samples), rule, local = lessons.shape, self.rule, []
        scale = -1 / (contexts * samples * (self.lessons.env.n_outputs if rule.loss.averaged else 1))
        in_slices = self.device.type == "cpu" and self.stack.splits_batches and not rule.noise
        in_slices = in_slices and shown is None and not self.cohort.keep_trials
        slices = -(-lessons.numel() * self.stack.widest // CACHED) if in_slices else 1
        for each in self.parameters:
            each.grad = None
        for part in (piece for rows in lessons.chunk(slices, 1) for piece in rows.chunk(-(-slices // contexts), 2)):
            noise = self._noise(part.shape) if rule.noise else None
            x, control = self.lessons.stimuli(part)
            if shown is not None:
                x, control = shown[..., : x.shape[3]].reshape(x.shape), shown[:, ::samples, x.shape[3] :]
            done = self.stack.forward(self.parameters, x.contiguous(), control, noise)
            outputs = self.stack.outputs(done.nets[-1], rule.clip)
            if self.cohort.keep_trials:
                self._keep(part, outputs)
            delta = self._delta(part, outputs, scale)
            done.nets[-1].backward(self._projected(done, delta) if rule.pcgrad else delta)
            if self.cohort.update.is_local:
                posts = (each for layer in (*done.hidden, outputs) for each in (layer, layer))
                local = [{"pre": pre[:, 0].mT, "post": post[:, 0]} for pre, post in zip(done.inputs, posts)]
        self.optimiser.step(local)
        if self.cohort.update.hebbian.results:
            self._hebbian_step(local)

    @torch.no_grad()
    def _hebbian_step(self, local: list[dict[str, Tensor]]) -> None:
        controls = slice(self.lessons.controls.shape[1])
        for weights, offsets in ((i, i + 1) for i in range(0, len(local), 2)):
            drive = local[weights]["pre"].mT @ self.parameters[weights]
            drive += local[offsets]["pre"].mT[..., controls] @ self.parameters[offsets][:, controls]
            local[weights]["drive"] = local[offsets]["drive"] = drive
        biases = [each[:, controls.stop :].clone() for each in self.parameters[1::2]]
        self.optimiser.hebbian_step(local)
        for each, kept in zip(self.parameters[1::2], biases):
            each[:, controls.stop :] = kept

    def _keep(self, lessons: Tensor, outputs: Tensor) -> None:
        places = self.stack.arrange(torch.arange(outputs.numel(), device=self.device).view(*lessons.shape, -1))
        responses = outputs.new_empty(outputs.numel()).scatter_(0, places.flatten(), outputs.flatten())
        self.trials.append(
            (lessons.flatten(1).cpu().numpy(), responses.view(len(lessons), lessons[0].numel(), -1).cpu().numpy())
        )

    def _delta(self, lessons: Tensor, outputs: Tensor, scale: float) -> Tensor:
        """The loss's slope in the outputs' net input."""
        loss, targets = self.rule.loss, self.lessons.targets(lessons, outputs, self.stack)
        delta = loss.delta(TORCH, self.model.output, outputs, targets, scale)
        loss.within_groups(delta, outputs, self.model.groups)
        if (weights := self.lessons.loss_weights) is not None:
            delta *= self.stack.arrange(
                weights[lessons, None].expand(-1, -1, -1, self.lessons.env.n_outputs).contiguous()
            )
        return delta

    def _noise(self, shape: torch.Size) -> list[Tensor]:
        """The same numbers as the Numba engine draws."""
        assert self.model.dense
        counters = np.empty((len(self.cohort), self.model.units), np.uint32)
        for key, clock, row in zip(self.cohort.keys, self.cohort.starts, counters):
            streams.fill_noise(key, clock, 0, self.presented, row)
        x = counters[:, None] + np.arange(1, 1 + shape[1] * shape[2], dtype=np.uint32)[:, None] * np.uint32(
            streams.NOISE_STEP
        )
        for shift, factor in streams.NOISE_HASH:
            x = (x ^ x >> shift) * np.uint32(factor)
        noise = ((x >> 9) / 2**23 - 0.5) * math.sqrt(12) * self.rule.noise
        return list(
            tensor(noise.astype(np.float32), self.device).view(*shape, -1).split(self.model.dense.sizes[1:], -1)
        )

    def _projected(self, done: Pass, delta: Tensor) -> Tensor:
        """Scaled by PCGrad. A weight's gradient on a pattern is `delta * input`, so inputs enter as squares."""
        groups, outputs = list(self.lessons.env.groups.values()), torch.arange(delta.shape[-1], device=self.device)
        members = [(outputs >= each.start) & (outputs < each.stop) for each in groups]
        deltas = [torch.autograd.grad(done.nets[-1], done.nets, delta * own, retain_graph=True) for own in members]
        squares = [
            x.detach().square().sum(-1, keepdim=True) if mask is None else x.detach().square() @ mask[:, None].float()
            for x, mask in zip(done.inputs, self.plastic)
        ]
        power = [weights + offsets for weights, offsets in zip(squares[::2], squares[1::2])]
        gram = {
            (i, j): sum((a * b * each).sum(-1, keepdim=True) for a, b, each in zip(deltas[i], deltas[j], power))
            for i, j in itertools.combinations_with_replacement(range(len(groups)), 2)
        }
        scales = pcgrad.scales(len(groups), TORCH, gram, TORCH["number"](self.rule.pcgrad))
        return delta * sum(own * scale for own, scale in zip(members, scales))

    def stepper(self, stage: Stage) -> Callable[..., None]:
        """`step` for one stage. On a GPU, kernel launches take most of the time, so Adam's step becomes a graph."""
        replayable = self.optimiser.capturable and self.stack.splits_batches and not self.rule.noise
        if self.device.type != "cuda" or not replayable or stage.phase.sluggish or self.cohort.keep_trials:
            return self.step
        graph, side, calls = torch.cuda.CUDAGraph(), torch.cuda.Stream(), 0
        captured: list[Tensor] = []

        def step(lessons: Tensor) -> None:
            nonlocal calls
            if lessons[0].numel() < stage.batch:  # a graph cannot follow a short batch, but keeps its own gradients
                kept = [each.grad for each in self.parameters]
                self.step(lessons)
                for each, gradient in zip(self.parameters, kept):
                    each.grad = gradient
                return
            calls += 1
            if calls <= _WARM_UP:
                side.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(side):
                    self.step(lessons)
                torch.cuda.current_stream().wait_stream(side)
                return
            if not captured:
                captured.append(lessons.clone())
                with torch.cuda.graph(graph):
                    self.step(captured[0])
            captured[0].copy_(lessons)
            graph.replay()

        return step
