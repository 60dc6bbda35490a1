"""One stack's parameters, and its steps of learning."""

import contextlib
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from simnet.engines.torch import graphs
from simnet.engines.torch.lessons import Lessons
from simnet.engines.torch.memories import Memories
from simnet.engines.torch.optimisers import optimiser
from simnet.engines.torch.orders import Order
from simnet.formulas import Formula
from simnet.learning import fisher, pcgrad
from simnet.learning.cohort import Cohort
from simnet.learning.stages import Stage
from simnet.model.base import ABSENT, PLASTIC, Model
from simnet.model.stacks.base import CACHED, TORCH, Pass, tensor
from simnet.runtime import streams


class Learner:
    """Trains a cohort whose networks all keep the same time."""

    def __init__(self, model: Model, cohort: Cohort, lessons: Lessons, device: torch.device) -> None:
        self.model, self.cohort, self.lessons, self.device = model, cohort, lessons, device
        self.stack, self.presented = model.stack(), 0
        self.memories: Memories | None = None
        self.trials: list[tuple[np.ndarray, np.ndarray]] = []
        """Each step's lessons and responses, if they are kept."""
        start = self.stack.start(cohort.initial_weights(lessons.env), cohort.keys, cohort.weights is None)
        self.initial = [tensor(each, device) for each in start]
        learned = self.stack.like(np.broadcast_to(self.stack.learned(), (1, model.size)))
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
        self.rule, self.repeats, dense = stage.rule, stage.teaching.repeats, self.cohort.full.dense
        self.plastic: list[Tensor | None] = [None] * len(self.parameters)
        if dense:
            wiring = dense.wiring(self.lessons.env) if self.cohort.wiring is None else self.cohort.wiring
            states = np.atleast_2d(wiring) * (np.uint8(PLASTIC) if stage.states is None else stage.states)
            for i, (own, present) in enumerate(zip(self.stack.like(states), self.present)):
                state = tensor(own, self.device).expand_as(present)
                kept = torch.where(present, self.parameters[i], self.initial[i])
                self.parameters[i].copy_(torch.where(state == ABSENT, 0.0, kept))
                present.copy_(state != ABSENT)
                self.plastic[i] = state == PLASTIC if (own != PLASTIC).any() else None
        rates = self.rule.rates(len(dense.hidden) + 1 if dense else 1)
        self.optimiser.enter(self.rule, np.repeat(rates, len(self.parameters) // len(rates)).tolist(), self.plastic)
        if first:
            self.optimiser.hook(self.cohort.update.start)

    def consolidate(self, orders: Sequence[Order]) -> None:
        """End a phase."""
        update, found = self.cohort.update, None
        if "fisher" in update.variables and (model := self.model.dense):
            each = zip(self.weights(), orders)
            found = self._like(
                np.array([fisher.information(model, own, order.syllabus, order.drawn) for own, order in each])
            )
        self.optimiser.hook(update.end_of_phase, found)

    def step(self, lessons: Tensor, shown: Tensor | None = None, recalled: Tensor | None = None) -> None:
        """One update, from a batch (network, context, sample), and from the patterns that are `recalled` beside it.

        `shown` has inputs and controls in place of the lessons' own.
        """
        (_, contexts, samples), rule, local = lessons.shape, self.rule, []
        scale = -1 / (contexts * samples * (self.lessons.env.n_outputs if rule.loss.averaged else 1))
        in_slices = self.device.type == "cpu" and self.stack.splits_batches and not rule.noise
        in_slices = in_slices and shown is None and not self.cohort.keep_trials
        slices = -(-lessons.numel() * self.stack.widest // CACHED) if in_slices else 1
        for each in self.parameters:
            each.grad = None
        reference = None if recalled is None else self._rehearse(recalled, scale)
        across = 1 if self.repeats else min(slices, contexts)
        for part in (piece for rows in lessons.chunk(across, 1) for piece in rows.chunk(-(-slices // across), 2)):
            done = self._forward(*self.lessons.stimuli(part, self.repeats, shown))
            outputs = self.stack.outputs(done.nets[-1], rule.clip)
            if self.cohort.keep_trials:
                self._keep(part, self.stack.answer(done, outputs))
            weights = None if self.lessons.loss_weights is None else self._over_outputs(self.lessons.loss_weights[part])
            if self.memories:
                own = _per_network(self.memories.own_weight, outputs)
                weights = own if weights is None else weights * own
            self._send_back(done, outputs, self.lessons.targets(part, outputs, self.stack), scale, weights)
            if self.cohort.update.is_local:
                posts = (each for layer in (*done.hidden, outputs) for each in (layer, layer))
                local = [{"pre": pre[:, 0].mT, "post": post[:, 0]} for pre, post in zip(done.inputs, posts)]
        if reference:
            self._project(reference)
        self.optimiser.step(local)
        if self.cohort.update.hebbian.results:
            self._hebbian_step(local)

    def _forward(self, x: Tensor, control: Tensor, cooling: Tensor | None = None) -> Pass:
        noise = self._noise((*control.shape[:2], x.shape[2])) if self.rule.noise else None
        if noise and cooling is not None:  # it comes after the cooling
            noise[-1] = noise[-1] / _per_network(cooling, noise[-1])
        return self.stack.forward(self.parameters, x, control, noise)

    def _over_outputs(self, values: Tensor) -> Tensor:
        return self.stack.arrange(values[..., None].expand(-1, -1, -1, self.lessons.env.n_outputs).contiguous())

    def _send_back(self, done: Pass, outputs: Tensor, targets: Tensor, scale: float, weights: Tensor | None) -> None:
        """Add to the parameters' gradients."""
        delta = self.rule.loss.delta(TORCH, self.model.output, outputs, targets, scale)
        self.rule.loss.within_groups(delta, outputs, self.model.groups)
        delta = delta if weights is None else delta * weights
        delta = self._projected(done, delta) if self.rule.pcgrad else delta
        self.stack.send_back(done, delta, outputs, targets, scale if weights is None else scale * weights)

    def _rehearse(self, recalled: Tensor, scale: float) -> list[Tensor | None] | None:
        """Start the gradients from the memory's. If the remedy projects, those are set aside and returned instead."""
        assert self.memories and self.cohort.rehearsal
        memories, (x, control, low, high) = self.memories, self.memories.patterns(recalled)
        done = self._forward(x, control, 1 / memories.temperature)
        temperature = _per_network(memories.temperature, done.nets[-1])
        outputs = self.stack.outputs(done.nets[-1] / temperature, self.rule.clip)
        targets = outputs.clamp(self.stack.arrange(low), self.stack.arrange(high))
        self._send_back(done, outputs, targets, scale, _per_network(memories.weight, outputs) * temperature)
        if self.cohort.rehearsal.project is None:
            return None
        gradients = [each.grad for each in self.parameters]
        for each in self.parameters:
            each.grad = None
        return gradients

    def _project(self, reference: list[Tensor | None]) -> None:
        assert self.cohort.rehearsal and self.cohort.rehearsal.project is not None
        own = zip((each.grad for each in self.parameters), reference, self.plastic)
        pairs = [(g, r if mask is None else r * mask) for g, r, mask in own if g is not None and r is not None]
        dot = torch.stack([(g * r).flatten(1).sum(1) for g, r in pairs]).sum(0)
        norm = torch.stack([r.square().flatten(1).sum(1) for _, r in pairs]).sum(0)
        multiple = torch.where(
            norm > 0, Formula.of({"multiple": self.cohort.rehearsal.project})(TORCH, dot=dot, norm=norm), 0
        )
        for gradient, other in pairs:
            gradient.addcmul_(other, _per_network(multiple, other))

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

    def _noise(self, shape: tuple[int, ...]) -> list[Tensor]:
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

    def stepper(self) -> contextlib.AbstractContextManager[Callable[..., None]]:
        """`step` for one stage. It is replayed unless it runs a user's module, or needs the host."""
        same = self.stack.splits_batches and not self.rule.noise and not self.cohort.keep_trials
        return graphs.replayed(self.step) if same and graphs.serve(self.device) else contextlib.nullcontext(self.step)


def _per_network(values: Tensor, like: Tensor) -> Tensor:
    return values.view(-1, *[1] * (like.ndim - 1))
