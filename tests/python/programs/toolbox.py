"""What generated programs call. This file is read as text, and each gets the parts that it uses."""

import torch
import torch.distributed as dist


def row_counts(x):
    counts = torch.zeros(dist.get_world_size(), dtype=torch.long)
    counts[dist.get_rank()] = len(x)
    dist.all_reduce(counts)
    return counts.tolist()


def plain_total(x):
    x = x.detach().clone(memory_format=torch.contiguous_format)
    dist.all_reduce(x)
    return x


class Total(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return plain_total(x)

    @staticmethod
    def backward(ctx, grad):
        return plain_total(grad)


def total(x):
    return Total.apply(x)


def total_by_gather(x):
    return Gather.apply(x[None]).sum(0)


def total_of_own_gradient(x):
    return x + (plain_total(x) - x.detach())


def column_max(x):
    top = x.detach().amax(0) if len(x) else x.new_full(x.shape[1:], -torch.inf)
    dist.all_reduce(top, dist.ReduceOp.MAX)
    return top


def plain_gather(x):
    parts = [x.new_empty(x.shape) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, x.detach().contiguous())
    return torch.cat(parts)


class Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return plain_gather(x)

    @staticmethod
    def backward(ctx, grad):
        return plain_total(grad).chunk(dist.get_world_size())[dist.get_rank()]


class GatherAndScatter(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.shape = x.shape
        every = x.new_empty(dist.get_world_size() * len(x), *x.shape[1:])
        dist.all_gather_into_tensor(every, x.contiguous())
        return every

    @staticmethod
    def backward(ctx, grad):
        own = grad.new_empty(ctx.shape)
        dist.reduce_scatter_tensor(own, grad.contiguous())
        return own


class GatherAndSlice(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return plain_gather(x)

    @staticmethod
    def backward(ctx, grad):
        return ctx.factor * grad.chunk(dist.get_world_size())[dist.get_rank()], None


def gather(x):
    return Gather.apply(x)


def library_gather(x):
    return torch.cat(dist.nn.all_gather(x.contiguous()))


def gather_by_total(x):
    rank, world = dist.get_rank(), dist.get_world_size()
    return total(torch.cat([x if r == rank else torch.zeros_like(x) for r in range(world)]))


def gather_own_gradient(x):
    return GatherAndSlice.apply(x, 1)


def gather_for_whole_loss(x):
    """Where every rank computes the same loss, the ranks' gradients sum to W times its own."""
    return GatherAndSlice.apply(x, dist.get_world_size())


def spliced_gather(x):
    parts = list(plain_gather(x).chunk(dist.get_world_size()))
    parts[dist.get_rank()] = x
    return torch.cat(parts)


@torch.no_grad()
def concat_all_gather(x):
    parts = [x.new_empty(x.shape) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, x.contiguous())
    return torch.cat(parts)


def padded(gather_equal, x, counts):
    most = max(counts)
    every = gather_equal(torch.cat([x, x.new_zeros(most - len(x), *x.shape[1:])]))
    return torch.cat([part[:count] for part, count in zip(every.split(most), counts, strict=True)])


def gather_objects(value):
    values = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


def from_rank_0(x):
    x = x.clone()
    dist.broadcast(x, 0)
    return x


def plain_shift(x, by=1):
    rank, world = dist.get_rank(), dist.get_world_size()
    received = x.new_empty(x.shape)
    send = dist.P2POp(dist.isend, x.detach().contiguous(), (rank + by) % world)
    receive = dist.P2POp(dist.irecv, received, (rank - by) % world)
    for work in dist.batch_isend_irecv([send, receive]):
        work.wait()
    return received


class Shift(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, back):
        ctx.back = back
        return plain_shift(x)

    @staticmethod
    def backward(ctx, grad):
        return plain_shift(grad, ctx.back), None


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x.sigmoid()

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        gate = x.sigmoid()
        return grad * (gate + x * gate * (1 - gate))


class SwishOfFixedGate(Swish):
    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0].sigmoid()


class RoundThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return (4 * x).round() / 4

    @staticmethod
    def backward(ctx, grad):
        return grad


class ReverseGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x)

    @staticmethod
    def backward(ctx, grad):
        return -0.5 * grad
