"""Holds a backend to the definition of every collective.

Each case draws a subgroup, a root and a shape, which may be empty. Every rank can work out what
all ranks send, so it checks its own result exactly.
"""

import functools
import random

import torch
import torch.distributed as dist

import rankcheck

REDUCTIONS = {
    dist.ReduceOp.SUM: torch.add,
    dist.ReduceOp.PRODUCT: torch.mul,
    dist.ReduceOp.MIN: torch.minimum,
    dist.ReduceOp.MAX: torch.maximum,
}


class Meeting:
    def __init__(self, seed, dtype, device):
        draw = random.Random(seed)
        ranks = range(dist.get_world_size())
        self.members = sorted(draw.sample(ranks, draw.randint(1, len(ranks))))
        self.group = dist.new_group(self.members)
        if draw.random() < 0.5:
            self.members, self.group = list(ranks), None
        self.me = dist.get_rank()
        self.root = draw.choice(self.members)
        self.shape = [draw.choice([0, 1, 1, 2, 3, 5, 70]) for _ in range(draw.randint(1, 2))]
        self.dtype = draw.choice([dtype, dtype, dtype, torch.int64, torch.int32])
        self.op = draw.choice(list(REDUCTIONS))
        self.seed = seed
        self.device = device

    def data(self, sender, receiver=0):
        """Small powers of two, whose sums and products are exact in every dtype."""
        generator = torch.Generator().manual_seed(self.seed * 4096 + sender * 64 + receiver)
        picks = torch.randint(4, self.shape, generator=generator)
        return torch.tensor([-2, -1, 1, 2], dtype=self.dtype)[picks].to(self.device)

    def from_each(self, receiver=0):
        return [self.data(sender, receiver) for sender in self.members]

    def to_each(self):
        return [self.data(self.me, receiver) for receiver in self.members]

    def buffers(self):
        return [torch.zeros_like(each) for each in self.from_each()]

    def reduced(self, receiver=0):
        return functools.reduce(REDUCTIONS[self.op], self.from_each(receiver))


def all_reduce(m):
    dist.all_reduce(x := m.data(m.me), m.op, m.group)
    return x, m.reduced()


def average(m):
    x = m.data(m.me).double() * len(m.members)
    dist.all_reduce(x, dist.ReduceOp.AVG, m.group, async_op=True).wait()
    return x.round(), sum(m.from_each()).double()


def broadcast(m):
    dist.broadcast(x := m.data(m.me), m.root, m.group)
    return x, m.data(m.root)


def reduce(m):
    dist.reduce(x := m.data(m.me), m.root, m.op, m.group)
    return (x, m.reduced()) if m.me == m.root else ([], [])


def all_gather(m):
    dist.all_gather(out := m.buffers(), m.data(m.me), m.group)
    return out, m.from_each()


def all_gather_into_tensor(m):
    dist.all_gather_into_tensor(out := torch.cat(m.buffers()), m.data(m.me), m.group)
    return out, torch.cat(m.from_each())


def gather(m):
    out = m.buffers() if m.me == m.root else None
    dist.gather(m.data(m.me), out, m.root, m.group)
    return out, out and m.from_each()


def scatter(m):
    dist.scatter(out := m.buffers()[0], m.to_each() if m.me == m.root else None, m.root, m.group)
    return out, m.data(m.root, m.me)


def reduce_scatter(m):
    dist.reduce_scatter(out := m.buffers()[0], m.to_each(), m.op, m.group)
    return out, m.reduced(m.me)


def reduce_scatter_tensor(m):
    dist.reduce_scatter_tensor(out := m.buffers()[0], torch.cat(m.to_each()), m.op, m.group)
    return out, m.reduced(m.me)


def all_to_all(m):
    dist.all_to_all(out := m.buffers(), m.to_each(), m.group)
    return out, m.from_each(m.me)


def all_to_all_single(m):
    dist.all_to_all_single(out := torch.cat(m.buffers()), torch.cat(m.to_each()), group=m.group)
    return out, torch.cat(m.from_each(m.me))


def send_and_receive(m):
    dist.barrier(m.group)
    peers = [peer for peer in m.members if peer != m.me]
    out = m.buffers()[1:]
    calls = [dist.P2POp(dist.isend, m.data(m.me, peer), peer, m.group) for peer in peers]
    calls += [
        dist.P2POp(dist.irecv, buffer, peer, m.group)
        for buffer, peer in zip(out, peers, strict=True)
    ]
    for work in dist.batch_isend_irecv(calls) if calls else []:
        work.wait()
    return out, [m.data(peer, m.me) for peer in peers]


def objects(m):
    dist.all_gather_object(out := [None] * len(m.members), [m.me] * m.me, m.group)
    return out, [[member] * member for member in m.members]


COLLECTIVES = [
    all_reduce,
    average,
    broadcast,
    reduce,
    all_gather,
    all_gather_into_tensor,
    gather,
    scatter,
    reduce_scatter,
    reduce_scatter_tensor,
    all_to_all,
    all_to_all_single,
    send_and_receive,
    objects,
]


@rankcheck.subject(
    inputs={"x": rankcheck.rows(grad=False), "seed": rankcheck.choice(*range(10_000))},
    reference=lambda x, seed: 1.0,
    variants={"collective": COLLECTIVES},
    world_sizes=[1, 2, 3, 4, 7],
    skip=["determinism"],
)
def conforms(x, seed, collective):
    meeting = Meeting(seed, x.dtype, x.device)
    if meeting.me in meeting.members:
        torch.testing.assert_close(*collective(meeting), rtol=0, atol=0)
    return 1.0
