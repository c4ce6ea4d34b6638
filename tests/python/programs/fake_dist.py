"""As much of torch.distributed as the programs use, for ranks that are threads."""

import threading
from collections import namedtuple
from types import SimpleNamespace

import torch


class Mismatch(Exception):
    """The ranks made different calls."""


class FakeDist:
    ReduceOp = SimpleNamespace(SUM=torch.sum, MAX=torch.amax)
    P2POp = namedtuple("P2POp", "op tensor peer")
    isend, irecv = "send", "receive"

    def __init__(self, world_size):
        self._barrier = threading.Barrier(world_size)
        self._offers = {}
        self._thread = threading.local()
        self.nn = SimpleNamespace(
            all_reduce=self._sum_with_gradient, all_gather=self._differentiable
        )

    def run(self, function):
        """What `function(rank)` returns on each rank. It raises what a rank raised first."""
        results, errors = [None] * self.get_world_size(), []

        def main(rank):
            self._thread.rank, self._thread.calls = rank, 0
            try:
                results[rank] = function(rank)
                self.exchange("end", None)  # So that a rank with a call too many never hangs.
            except Exception as error:
                errors.append(error)
                self._barrier.abort()

        threads = [threading.Thread(target=main, args=[rank]) for rank in range(len(results))]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if errors:
            raise errors[0]
        return results

    def exchange(self, call, value):
        """Every rank's value. All must give the same `call`."""
        self._thread.calls += 1
        offers = self._offers.setdefault(self._thread.calls, [None] * self.get_world_size())
        offers[self.get_rank()] = call, value
        self._barrier.wait()
        if any(other != call for other, _ in offers):
            raise Mismatch([other for other, _ in offers])
        return [each for _, each in offers]

    def stack(self, name, tensor):
        call = name, tensor.shape, tensor.dtype
        return torch.stack(self.exchange(call, tensor.detach().clone()))

    def get_rank(self):
        return self._thread.rank

    def get_world_size(self):
        return self._barrier.parties

    def all_reduce(self, tensor, op=torch.sum):
        tensor.copy_(op(self.stack("all_reduce", tensor), 0))

    def broadcast(self, tensor, source):
        tensor.copy_(self.stack("broadcast", tensor)[source])

    def all_gather(self, parts, tensor):
        for part, each in zip(parts, self.stack("all_gather", tensor), strict=True):
            part.copy_(each)

    def all_gather_into_tensor(self, whole, tensor):
        whole.copy_(self.stack("all_gather_into_tensor", tensor).flatten(0, 1))

    def reduce_scatter_tensor(self, own, whole):
        own.copy_(self.stack("reduce_scatter", whole).sum(0).split(len(own))[self.get_rank()])

    def all_gather_object(self, values, value):
        values[:] = self.exchange("all_gather_object", value)

    def batch_isend_irecv(self, ops):
        """Only for a ring, where every rank sends once and receives once."""
        send, receive = ops
        peer, sent = self.exchange("ring", (send.peer, send.tensor.clone()))[receive.peer]
        if peer != self.get_rank():
            raise Mismatch("nobody sends to this rank")
        receive.tensor.copy_(sent)
        return []

    def _differentiable(self, tensor):
        return _Stack.apply(tensor, self).unbind()

    def _sum_with_gradient(self, tensor):
        return _Stack.apply(tensor, self).sum(0)


class _Stack(torch.autograd.Function):
    @staticmethod
    def forward(ctx, tensor, dist):
        ctx.dist = dist
        return dist.stack("stack", tensor)

    @staticmethod
    def backward(ctx, grad):
        return ctx.dist.stack("unstack", grad).sum(0)[ctx.dist.get_rank()], None
