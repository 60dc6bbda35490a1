"""What Python does for a lane between two stages: the Fisher information, and a remedy's memory."""

import numpy as np

from simnet.engines.numba.fisher import store_fisher
from simnet.engines.numba.packing import Packing
from simnet.engines.numba.tables import SERVED, WAITING, Lessons, Machine, Scratch
from simnet.learning import fisher
from simnet.learning.memory import Recall, recall
from simnet.model.networks import Networks
from simnet.model.ports import Ports


class Pauses:
    """For all the threads of one call. No sparse layer has a remedy, so each weight lies whole in its place."""

    def __init__(self, packing: Packing, machine: Machine, lessons: Lessons) -> None:
        self.packing, self.machine, self.layout = packing, machine, packing.layout
        self.lessons = lessons
        self.model, self.ports = packing.cohorts[0].model(packing.env), Ports.of(packing.env)

    def serve(self, scratch: Scratch) -> Scratch:
        """Every lane that is waiting. The scratch that comes back may have more room for memories."""
        for i in np.flatnonzero(scratch.lanes["pause"] == WAITING).tolist():
            lane, places = scratch.lanes[i], self.machine.places["weight"] + i
            network, weights = self.packing.plan.networks[lane["network"]], scratch.space[places]
            syllabus, stages = self.packing.course_of(int(lane["network"]))
            ending, next_stage = stages[lane["stage"] - network["first_stage"] :][:2]
            if ending.consolidates and lane["done"] and self.machine.inspect:
                store_fisher(self.machine, self.lessons, scratch, i, network["lessons"])
            elif ending.consolidates and lane["done"] and self.machine.fisher:
                assert self.model.dense
                with np.errstate(all="ignore"):
                    found = fisher.information(self.model.dense, weights, syllabus, scratch.epochs[i, : lane["drawn"]])
                scratch.space[places + self.machine.fisher] = found
            if next_stage.rehearses:
                networks, epoch = Networks(self.model, self.ports, weights[None]), network["clock"] + lane["epoch"]
                scratch = self._remember(scratch, i, recall(networks, syllabus, next_stage, network["key"], int(epoch)))
            lane["pause"] = SERVED
        return scratch

    def _remember(self, scratch: Scratch, i: int, recalled: Recall) -> Scratch:
        layout, lane, (memory, choices, firsts) = self.layout, scratch.lanes[i], recalled
        count, room = len(memory.patterns.stimuli), (len(scratch.memory) - 1) // layout.networks
        if count > room or len(firsts) > scratch.firsts.shape[1]:
            scratch, room = self._enlarged(scratch, room, max(count, room), len(firsts)), max(count, room)
        rows = scratch.memory[1 + i * room :][:count]
        rows[:] = scratch.memory[0]
        for start, values in zip((layout.sides, 2 * layout.bound_stride, 0, layout.bound_stride), memory.patterns):
            rows[:, start : start + values.shape[1]] = values
        scratch.firsts[i, : len(firsts)] = firsts
        lane["choices"], lane["memory"], lane["paired"] = choices, 1 + i * room, len(firsts) > 0
        lane["own_weight"], lane["memory_weight"] = memory.own_weight, memory.weight * memory.temperature
        lane["cooling"] = 1 / memory.temperature
        return scratch

    def _enlarged(self, scratch: Scratch, room: int, wanted: int, lessons: int) -> Scratch:
        """Other lanes' memories move, and so must the numbers that their orders have for them."""
        networks, own, slots = self.layout.networks, self.machine.own_slots, self.machine.batch
        memory = np.empty((1 + networks * wanted, self.layout.memory_stride), np.float32)
        memory[0] = scratch.memory[0]
        memory[1:].reshape(networks, wanted, -1)[:, :room] = scratch.memory[1:].reshape(networks, room, memory.shape[1])
        moved, recalled = np.arange(networks) * (wanted - room), np.arange(scratch.order.shape[1]) % slots >= own
        scratch.lanes["memory"] += moved
        scratch.order[:networks] += (moved[:, None] * (recalled & (scratch.order[:networks] > 0))).astype(np.int32)
        firsts = np.pad(scratch.firsts, ((0, 0), (0, max(0, lessons - scratch.firsts.shape[1]))))
        return scratch._replace(memory=memory, firsts=firsts)
