"""Calls that the simulator runs, and that Gloo either runs too or rejects."""

import torch
import torch.distributed as dist

import rankcheck


def ones(*shape):
    return torch.ones(shape)


def exchange(sent, received):
    peer = 1 - dist.get_rank()
    for work in [dist.isend(sent, peer), dist.irecv(received, peer)]:
        work.wait()


def short():
    return ones(2).short()


def gather_to_0(tensor):
    dist.gather(tensor, [tensor.clone(), tensor.clone()] if dist.get_rank() == 0 else None)


def to_oneself():
    calls = [dist.P2POp(op, ones(2), dist.get_rank()) for op in (dist.isend, dist.irecv)]
    for work in dist.batch_isend_irecv(calls):
        work.wait()


def own_size():
    return 1 + dist.get_rank()


CALLS = {
    "uneven_all_gather": lambda: dist.all_gather([ones(1), ones(2)], ones(own_size())),
    "flat_all_gather": lambda: dist.all_gather([ones(6), ones(6)], ones(2, 3)),
    "stacked_all_gather": lambda: dist.all_gather_into_tensor(ones(2, 2, 3), ones(2, 3)),
    "transposed_all_gather": lambda: dist.all_gather([ones(2, 3), ones(2, 3)], ones(3, 2).T),
    "transposed_all_reduce": lambda: dist.all_reduce(ones(3, 2).T),
    "uneven_reduce_scatter": lambda: dist.reduce_scatter(ones(own_size()), [ones(1), ones(2)]),
    "stacked_reduce_scatter": lambda: dist.reduce_scatter_tensor(ones(2, 3), ones(2, 2, 3)),
    "uneven_all_to_all": lambda: dist.all_to_all(
        [ones(own_size()), ones(own_size())], [ones(1), ones(2)]
    ),
    "transposed_all_to_all_single": lambda: dist.all_to_all_single(ones(2, 3), ones(3, 2).T),
    "transposed_send": lambda: exchange(ones(3, 2).T, ones(3, 2).T),
    "plain_send": lambda: exchange(ones(3, 2), ones(3, 2)),
    "empty_all_reduce": lambda: dist.all_reduce(ones(0)),
    "int16_all_reduce": lambda: dist.all_reduce(ones(2).short()),
    "int16_broadcast": lambda: dist.broadcast(short(), 0),
    "int16_gather": lambda: gather_to_0(short()),
    "int16_scatter": lambda: dist.scatter(short(), None if dist.get_rank() else [short(), short()]),
    "int16_all_gather": lambda: dist.all_gather([short(), short()], short()),
    "int16_all_to_all": lambda: dist.all_to_all_single(short(), short()),
    "all_gather_into_one_row": lambda: dist.all_gather_into_tensor(ones(1, 6), ones(3)),
    "reduce_scatter_from_one_row": lambda: dist.reduce_scatter_tensor(ones(3), ones(1, 6)),
    "premultiplied_sum": lambda: dist.all_reduce(ones(2), dist._make_nccl_premul_sum(2.0)),
    "send_to_oneself": to_oneself,
    "bitwise_or": lambda: dist.all_reduce(ones(2).long(), dist.ReduceOp.BOR),
    "bool_all_gather": lambda: dist.all_gather([ones(2).bool(), ones(2).bool()], ones(2).bool()),
}


@rankcheck.subject(
    inputs={"x": rankcheck.rows(grad=False)},
    reference=lambda x: 1.0,
    variants={"call": list(CALLS)},
    world_sizes=[2],
)
def makes(x, call):
    CALLS[call]()
    return 1.0
