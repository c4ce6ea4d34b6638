"""Takes chance out of an emulated rank, so that what differs is logic."""

import threading

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

_DRAW_FOR_EACH_ROW = {
    *(F.dropout, F.gumbel_softmax, torch.randn_like, torch.rand_like),
    *(torch.bernoulli, torch.multinomial),
}
_DRAW_ONCE = {torch.randint, torch.randperm, torch.randn}
_GENERATOR_LOCK = threading.Lock()


class FakeDraws(TorchFunctionMode):
    """For one step of one rank.

    A row gets the same draws whichever rank holds it. Any other draw differs between ranks, and
    rank 0 has that of a single device.
    """

    def __init__(self, step, rank, shards):
        super().__init__()
        self._seed = 1000 * step
        self._rank = rank
        self._around = sum(shards[:rank]), sum(shards[rank + 1 :])

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords = keywords or {}
        if function in _DRAW_FOR_EACH_ROW:
            own, *rest = arguments
            before, after = (own.new_ones(count, *own.shape[1:]) for count in self._around)
            drawn = self._draw(0, function, [torch.cat([before, own, after]), *rest], keywords)
            return drawn[len(before) : len(before) + len(own)]
        if function in _DRAW_ONCE:
            return self._draw(self._rank, function, arguments, keywords)
        return function(*arguments, **keywords)

    def _draw(self, stream, function, arguments, keywords):
        self._seed += 1
        with _GENERATOR_LOCK:
            torch.default_generator.manual_seed(100 * self._seed + stream)
            return function(*arguments, **keywords)
