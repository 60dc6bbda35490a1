"""What a GPU would notice, on a machine without one."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten


class NoTraffic(TorchDispatchMode):
    """Fails whatever would pass between the host and the `meta` device, which a CUDA graph cannot hold.

    A constant on the host becomes a kernel's argument, except in `where`. To read from `meta` fails by itself.
    """

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **options or {})
        tensors = [each for each in tree_leaves((arguments, options, result)) if isinstance(each, torch.Tensor)]
        copies = operation.overloadpacket in (aten.where, aten._to_copy, aten.copy_)
        if any(each.is_meta for each in tensors):
            assert not [each for each in tensors if each.is_cpu and (each.ndim or copies)], operation
        return result


class Graph(TorchDispatchMode):
    """As `graphs.Graph`: it repeats the operations on the same memory, and none of the Python around them.

    The recording runs them, so it stands for the first replay.
    """

    replays = 0

    def __init__(self, work):
        super().__init__()
        self.recorded, self.fresh = [], True
        with self:
            work()

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **options or {})
        self.recorded.append((operation, arguments, options or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for operation, arguments, options, before in () if self.fresh else self.recorded:
            now = operation(*arguments, **options)
            for place, value in zip(tree_leaves(before), tree_leaves(now)):
                if isinstance(place, torch.Tensor) and place.data_ptr() != value.data_ptr():
                    place.copy_(value)
        self.fresh, Graph.replays = False, Graph.replays + 1

    def close(self):
        self.recorded.clear()
