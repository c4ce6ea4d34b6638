"""Calls on which NCCL and Gloo differ from each other, or from a plain reading of the API.

Each checks its own result, on three ranks.
"""

import threading

import torch
import torch.distributed as dist

import rankcheck

RANKS = 3


def own(value=1.0):
    return torch.full((2,), value * (dist.get_rank() + 1))


def neighbours():
    return (dist.get_rank() + 1) % RANKS, (dist.get_rank() - 1) % RANKS


def wait_for(works):
    for work in works:
        work.wait()


def tags_in_another_order():
    after, before = neighbours()
    first, second = own(), own()
    calls = [dist.P2POp(dist.isend, own(tag + 1.0), after, tag=tag) for tag in (0, 1)]
    calls += [dist.P2POp(dist.irecv, second, before, tag=1), dist.P2POp(dist.irecv, first, before)]
    wait_for(dist.batch_isend_irecv(calls))
    assert (first[0], second[0]) == (before + 1, 2 * (before + 1))


def unbatched_ring():
    after, before = neighbours()
    wait_for([dist.irecv(received := own(), before), dist.isend(own(), after)])
    assert received[0] == before + 1


def batched_ring():
    after, before = neighbours()
    calls = [
        dist.P2POp(dist.irecv, received := own(), before),
        dist.P2POp(dist.isend, own(), after),
    ]
    wait_for(dist.batch_isend_irecv(calls))
    assert received[0] == before + 1


def unbatched_chain():
    after, before = neighbours()
    works = [] if dist.get_rank() == 0 else [dist.irecv(own(), before)]
    wait_for(works + ([] if after == 0 else [dist.isend(own(), after)]))


def on_two_groups(order):
    calls = [(own(1.0), dist.new_group()), (own(10.0), dist.new_group())]
    wait_for([dist.all_reduce(x, group=group, async_op=True) for x, group in calls[::order]])
    assert [x[0] for x, _ in calls] == [6, 60]


def groups_in_opposite_orders():
    on_two_groups(-1 if dist.get_rank() == 0 else 1)


def groups_in_one_order():
    on_two_groups(1)


def recv_from_any_rank():
    if dist.get_rank() == 0:
        assert {dist.recv(own()) for _ in range(RANKS - 1)} == {1, 2}
    else:
        dist.send(own(), 0)


def bitwise(reduction, expected):
    dist.all_reduce(x := own().long(), reduction)
    assert x[0] == expected


def bitwise_or():
    bitwise(dist.ReduceOp.BOR, 3)


def bitwise_and():
    bitwise(dist.ReduceOp.BAND, 0)


def bitwise_xor():
    bitwise(dist.ReduceOp.BXOR, 0)


def average_of_bool():
    dist.all_reduce(torch.ones(2, dtype=torch.bool), dist.ReduceOp.AVG)


def tensor_on_the_cpu():
    dist.all_reduce(own().cuda())
    dist.all_reduce(own().cuda().cpu())


def tensor_on_the_cpu_in_a_gloo_group():
    dist.all_reduce(own().cuda().cpu(), group=dist.new_group(backend="gloo"))


def objects_beside_the_gpu():
    dist.all_gather_object(names := [None] * RANKS, own().cuda()[0].item())
    assert names == [1, 2, 3]


def future_read_too_early():
    dist.all_reduce(x := own(), async_op=True).get_future()
    assert x[0] == 6


def future_waited_for():
    future = dist.all_reduce(own(), async_op=True).get_future()
    assert future.then(lambda done: done.value()[0] / 2).wait()[0] == 3


def future_and_then_a_message():
    group = dist.new_group(backend="gloo")
    if dist.get_rank() == 1:
        dist.recv(own(), 0, group)
    future = dist.all_reduce(x := own(), group=group, async_op=True).get_future()
    if dist.get_rank() == 0:
        dist.send(own(), 1, group)
    torch.futures.wait_all([future])
    assert x[0] == 6


def gather_into_one_row():
    dist.all_gather_into_tensor(out := torch.empty(1, 2 * RANKS), own())
    assert out.tolist() == [[1, 1, 2, 2, 3, 3]]


def premultiplied_sum():
    dist.all_reduce(x := own(), dist._make_nccl_premul_sum(0.5))
    assert x[0] == 3


def broadcast_of_int16():
    dist.broadcast(x := own().short(), 1)
    assert x[0] == 2


def send_to_oneself():
    me = dist.get_rank()
    calls = [dist.P2POp(dist.isend, own(2.0), me), dist.P2POp(dist.irecv, x := own(), me)]
    wait_for(dist.batch_isend_irecv(calls))
    assert x[0] == 2 * (me + 1)


def one_rank_coalesces():
    tensors = [own(), own()]
    if dist.get_rank() == 0:
        dist.all_reduce_coalesced(tensors)
    else:
        wait_for([dist.all_reduce(each, async_op=True) for each in tensors])


def destroyed_subgroup():
    dist.barrier(group := dist.new_group())
    dist.destroy_process_group(group)
    dist.barrier()


def call_on_a_destroyed_group():
    dist.destroy_process_group(group := dist.new_group())
    dist.barrier(group)


def monitored_barrier():
    dist.monitored_barrier()


def sequence_number():
    before = dist.group.WORLD._get_sequence_number_for_group()
    dist.all_reduce(own())
    assert dist.group.WORLD._get_sequence_number_for_group() == before + 1


def collective_on_a_helper_thread():
    """Beside one of the main thread, and in either order."""
    group = dist.new_group(backend="gloo")
    helper = threading.Thread(target=dist.all_reduce, args=(x := own(),), kwargs={"group": group})
    if dist.get_rank() == 0:
        helper.start()
    dist.all_reduce(y := own())
    if dist.get_rank() != 0:
        helper.start()
    helper.join()
    assert (x[0], y[0]) == (6, 6)


def names_agree():
    world, on_gloo = dist.group.WORLD, dist.new_group(backend="gloo")
    name = dist.get_backend()
    assert name in ("nccl", "gloo", "mpi")
    assert {world.name(), world._get_backend_name(), dist.get_backend(dist.new_group())} == {name}
    assert {on_gloo.name(), dist.get_backend(on_gloo)} == {"gloo"}
    dist.barrier()


CALLS = [
    tags_in_another_order,
    unbatched_ring,
    batched_ring,
    unbatched_chain,
    groups_in_opposite_orders,
    groups_in_one_order,
    recv_from_any_rank,
    bitwise_or,
    bitwise_and,
    bitwise_xor,
    average_of_bool,
    tensor_on_the_cpu,
    tensor_on_the_cpu_in_a_gloo_group,
    objects_beside_the_gpu,
    future_read_too_early,
    future_waited_for,
    future_and_then_a_message,
    gather_into_one_row,
    premultiplied_sum,
    broadcast_of_int16,
    send_to_oneself,
    one_rank_coalesces,
    destroyed_subgroup,
    call_on_a_destroyed_group,
    monitored_barrier,
    sequence_number,
    collective_on_a_helper_thread,
    names_agree,
]


def declare(call):
    @rankcheck.subject(
        name=call.__name__,
        inputs={"x": rankcheck.rows(grad=False)},
        reference=lambda x: 1.0,
        world_sizes=[RANKS],
        dtypes=["float64"],
    )
    def makes(x):
        call()
        return 1.0


for each in CALLS:
    declare(each)
