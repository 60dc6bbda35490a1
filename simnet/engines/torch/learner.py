"""One stack's parameters and optimiser."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from simnet.engines.torch.lessons import Lessons
from simnet.learning.cohort import Cohort
from simnet.learning.rules import Adam, Backprop, rates
from simnet.learning.syllabus import ABSENT, FROZEN, PLASTIC, Stage
from simnet.model.architecture import Architecture, Autoencoder
from simnet.model.models import Dense, Model
from simnet.model.stacks.convolution import ConvolutionalStack
from simnet.model.stacks.dense import CACHED, DenseStack, default_start, tensor
from simnet.runtime import streams

_WARM_UP = 3
"""Steps that run normally before a CUDA graph is captured, so that libraries and the optimiser have set up."""
_NO_MOMENTUM = 1e-20
"""Too little to change a float32 velocity. At exactly 0, SGD would keep a stale velocity for a later phase."""


class Learner:
    def __init__(self, model: Model, cohort: Cohort, material: Lessons, device: torch.device) -> None:
        self.model, self.cohort, self.material, self.device = model, cohort, material, device
        self.stack = DenseStack(model) if isinstance(model, Dense) else ConvolutionalStack(model)
        # The paper's control map has a bias of its own. Under Adam two biases do not act as one, so both are kept.
        self.two_biases = isinstance(model, Dense) and model.controls > 0 and isinstance(cohort.rule, Adam)
        self.initial = self._initial()
        self.parameters = [each.clone().requires_grad_() for each in self.initial]
        self.present = [torch.ones_like(each, dtype=torch.bool) for each in self.initial]
        self.held: list[tuple[Tensor, Tensor, Tensor]] = []
        self.optimiser: torch.optim.Optimizer
        if isinstance(cohort.rule, Adam):
            self.optimiser = torch.optim.Adam(self.parameters, fused=True, capturable=device.type == "cuda")
        else:  # the rate goes into the gradient, so velocity carries across a change of rate as in the Numba engine
            self.optimiser = torch.optim.SGD(self.parameters, lr=1.0)

    def _initial(self) -> list[Tensor]:
        cohort, rule, size = self.cohort, self.cohort.rule, self.model.size
        draws = np.empty((len(cohort), 2 * size if self.two_biases else size), np.float32)
        streams.fill_uniform(cohort.keys, rule.spread if isinstance(rule, Backprop) else 1.0, draws)
        flat, spare = draws[:, :size], draws[:, size:]
        if cohort.weights is not None:
            flat[:], spare[:] = cohort.weights, 0
        elif isinstance(rule, Adam):
            default_start(self.model, flat, cohort.full.output_bias if isinstance(cohort.full, Autoencoder) else 0)
            spare /= np.sqrt(max(self.model.controls, 1))
        return self._tensors(flat, spare)

    def _tensors(self, flat: np.ndarray, spare: np.ndarray) -> list[Tensor]:
        """The stack's parameters from flat ones. Second biases come from the bias rows of `spare`."""
        parts = self.stack.split(flat)
        if self.two_biases:
            parts[1::2] = [np.hstack([a, b[:, -1:]]) for a, b in zip(parts[1::2], self.stack.split(spare)[1::2])]
        return [tensor(part, self.device) for part in parts]

    def weights(self) -> np.ndarray:
        flat = np.empty((len(self.cohort), self.model.size), np.float32)
        for place, parameter in zip(self.stack.split(flat), self.parameters):
            values = parameter.detach().cpu().numpy()
            place[:] = values[:, : place.shape[1]]
            if values.shape != place.shape:
                place[:, -1] += values[:, -1]
        return flat

    @torch.no_grad()
    def enter(self, stage: Stage) -> None:
        """Take a stage's settings, lesions and frozen weights."""
        rule, group, env = stage.rule, self.optimiser.param_groups[0], self.material.env
        self.rule, self.held = rule, []
        if isinstance(rule, Adam):
            # Old moments would push an untaught module on, and give a newly taught one oversized steps.
            self.optimiser.state.clear()
            group.update(lr=rule.rate, weight_decay=rule.l2)
        else:
            group.update(momentum=max(rule.momentum, _NO_MOMENTUM))
            self.rates = np.repeat(rates(rule, len(self.parameters) // 2), 2).tolist()
        if not isinstance(self.cohort.full, Architecture):
            return
        wiring = self.cohort.full.wiring(env) if self.cohort.wiring is None else self.cohort.wiring
        states = np.ones((len(self.cohort), 1), np.uint8) * wiring * (PLASTIC if stage.states is None else stage.states)
        if isinstance(rule, Adam) and not env.cued:  # L2 must not wear down what no taught task can reach
            cells = env.taught([task for task, on in zip(env.tasks, stage.taught) if on])
            reached = np.reshape(cells.any(0), (1, 1, -1))
            shape = self.cohort.full.shape(env)
            for matrix, below in zip(shape.split(states)[::-1], shape.sizes[-2::-1]):
                matrix[(matrix == PLASTIC) & ~reached] = FROZEN
                reached = ((matrix[:, :below] != ABSENT) & reached).any(2)[:, None]
        for parameter, state, present, initial in zip(
            self.parameters, self._tensors(states, states), self.present, self.initial
        ):
            parameter.copy_(torch.where(state == ABSENT, 0.0, torch.where(present, parameter, initial)))
            present.copy_(state != ABSENT)
            if (state != PLASTIC).any():
                self.held.append((parameter, state == PLASTIC, parameter.clone()))

    def step(self, lessons: Tensor) -> None:
        _, contexts, samples = lessons.shape
        scale = 1 / (contexts * samples * self.material.env.n_outputs) if isinstance(self.rule, Adam) else 1
        slices = -(-lessons.numel() * self.stack.widest // CACHED) if self.device.type == "cpu" else 1
        self.optimiser.zero_grad()
        for part in (piece for whole in lessons.chunk(slices, 1) for piece in whole.chunk(-(-slices // contexts), 2)):
            outputs = self.stack.forward(self.parameters, *self.material.stimuli(part))
            (self.material.loss(part, outputs, self.stack.arrange) * scale).backward()
        if isinstance(self.rule, Backprop):
            torch._foreach_mul_([each.grad for each in self.parameters], self.rates)  # type: ignore[misc]
        self.optimiser.step()
        with torch.no_grad():
            for parameter, plastic, values in self.held:
                parameter.copy_(torch.where(plastic, parameter, values))
                for name, moment in self.optimiser.state[parameter].items():
                    if name in ("momentum_buffer", "exp_avg") and moment is not None:
                        moment.mul_(plastic)

    def stepper(self, stage: Stage) -> Callable[[Tensor], None]:
        """`step` for one stage. On a GPU, kernel launches take most of the time, so Adam's step becomes a graph."""
        # A fresh sample for rehearsal can change the size of a batch, which a graph cannot follow.
        if self.device.type != "cuda" or not isinstance(self.rule, Adam) or stage.phase.resample:
            return self.step
        graph, side, calls = torch.cuda.CUDAGraph(), torch.cuda.Stream(), 0
        captured: list[Tensor] = []

        def step(lessons: Tensor) -> None:
            nonlocal calls
            calls += 1
            if calls <= _WARM_UP:
                side.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(side):
                    self.step(lessons)
                torch.cuda.current_stream().wait_stream(side)
                return
            if not captured:
                captured.append(lessons.clone())
                self.optimiser.zero_grad()
                with torch.cuda.graph(graph):
                    self.step(captured[0])
            captured[0].copy_(lessons)
            graph.replay()

        return step
