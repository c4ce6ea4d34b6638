"""The fixed parts of a finding's script. Underscores keep its names clear of the user's."""

FRAME = """\
# {title}
# Run it with python. It fails until the fault is mended, in the code copied here or in its imports.

from __future__ import annotations

import datetime
import os
import tempfile

import torch

{excerpt}

SUBJECT = {subject}


def _named_terms(result):
    if isinstance(result, (tuple, list)):
        names = getattr(result, "_fields", [f"loss[{{i}}]" for i in range(len(result))])
        result = dict(zip(names, result))
    terms = result if hasattr(result, "items") else {{"loss": result}}
    tensors = {{name: torch.as_tensor(term) for name, term in terms.items() if term is not None}}
    return {{name: each for name, each in tensors.items() if each.numel() == 1}}


def _loss_in(result):
    terms = _named_terms(result)
    with_gradient = [term for term in terms.values() if term.requires_grad]
    return terms["loss"] if "loss" in terms else sum(with_gradient or terms.values())


def _summed(tensor):
    total = tensor.detach().double().contiguous().clone()
    torch.distributed.all_reduce(total)
    return total


def _summed_terms(result):
    # Ranks need not all return the same ones.
    each = [None] * torch.distributed.get_world_size()
    own = {{name: float(term.detach()) for name, term in _named_terms(result).items()}}
    torch.distributed.all_gather_object(each, own)
    names = sorted(set().union(*each))
    return {{name: sum(terms.get(name, 0) for terms in each) for name in names}}


{helpers}def _gradient_of(leaf):
    return (torch.zeros_like(leaf) if leaf.grad is None else leaf.grad).double()


{functions}


def _play(rank, world_size, function, folder):
    node_size = min(world_size, {node_size})
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(world_size))
    os.environ.update(LOCAL_RANK=str(rank % node_size), LOCAL_WORLD_SIZE=str(node_size))
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    store, patience = f"file://{{folder}}/{{function.__name__}}", datetime.timedelta(seconds=20)
    torch.distributed.init_process_group("gloo", store, patience, world_size, rank)
    function(rank, world_size, folder)
    torch.distributed.barrier()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for function, world_size in [{runs}]:
            torch.multiprocessing.start_processes(
                _play, (world_size, function, folder), world_size, start_method="fork"
            )
"""


# For tensors that are not simply summed over all ranks, or split by rows.
WHOLE = '''\
def _whole(tensor, shape, held, replica):
    """The sum of the pieces of this rank's replica, each at the indices that its rank holds."""
    own = tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor
    pieces, total = [None] * len(held), torch.zeros(shape, dtype=torch.float64)
    torch.distributed.all_gather_object(pieces, own.detach().double())
    for other, piece in enumerate(pieces):
        if replica[other] == replica[torch.distributed.get_rank()]:
            indices = [dict(held[other]).get(dim, range(size)) for dim, size in enumerate(shape)]
            indices = [torch.tensor(each, dtype=torch.int64) for each in indices]
            total[torch.meshgrid(indices, indexing="ij") if shape else ()] += piece
    return total


'''
