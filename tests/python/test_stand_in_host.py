"""The stand-in says that a tensor is on the host only if it would be, beside a real GPU."""

import pytest
import torch
import torch.distributed as dist
from standing_in import fresh_process, import_source, one_rank, run  # noqa: F401
from torch import nn

from rankcheck import _stand_in
from rankcheck._stand_in import is_on_host

ON_HOST = [
    "torch.tensor(len(x))",
    "torch.tensor([x.sum(), 3])",
    "torch.zeros(2, device='cpu')",
    "torch.zeros(2, device=torch.device('cpu'))",
    "torch.zeros_like(x, device='cpu')",
    "x.cpu()",
    "x.to('cpu', torch.float64)",
    "torch.cat([torch.ones(2), x.cpu()]).double()[1:].max(0).values",
    "torch.zeros(2).copy_(x)",
    "torch.zeros(2).pin_memory()",
    "[t := torch.zeros(2), t.cuda()][0]",
]

NOT_SURELY_ON_HOST = [
    "x",
    "[x.cpu(), x][1]",
    "x + torch.tensor(1)",
    "x.new_zeros(2)",
    "torch.tensor(x.tolist(), device=x.device)",
    "torch.zeros(2, device=x.device.type)",
    "torch.zeros(2, device=str(x.device))",
    "torch.zeros(2, device=x.device.index)",
    "torch.zeros(2, device=torch.device(x.device.type))",
    "torch.zeros(2, device=torch.cuda.current_device())",
    "torch.zeros(2).cuda()",
    "torch.zeros(2).to(1)",
    "torch.zeros(2).to(x.device)",
    "torch.zeros(2).to(x)",
    "torch.zeros(2).type_as(x)",
    "torch.zeros(2).type(x.type())",
    "torch.zeros(2).type(torch.cuda.FloatTensor)",
    "torch.as_tensor(torch.zeros(2), device=x.device)",
    "torch.as_tensor(x)",
    "torch.zeros(2, out=x)",
    "x.copy_(torch.zeros(2))",
    "x.cpu().cuda()",
    "torch.nn.Linear(2, 2).weight",
    "torch.nn.ParameterList([torch.zeros(2)]).to(x.device)[0]",
    "torch.nn.ParameterList([torch.zeros(2)]).cuda()[0]",
    "torch.zeros(2, device='cuda' if torch.cuda.is_available() else 'cpu')",
    "torch.zeros(2).cuda() if torch.cuda.is_available() else torch.zeros(2)",
    "torch.zeros(2).cuda() if x.is_cuda else torch.zeros(2)",
    "torch.zeros(2).cuda() if x.device.type == 'cuda' else torch.zeros(2)",
    "[torch.set_default_device('cuda'), torch.zeros(2), torch.set_default_device(None)][1]",
]


@pytest.mark.parametrize("expression", ON_HOST + NOT_SURELY_ON_HOST)
def test_where_a_tensor_would_be(expression, tmp_path):
    module = import_source(tmp_path / "code.py", f"def make(x): return {expression}")
    x = torch.ones(2)
    with run():
        assert is_on_host(module.make(x)) == (expression in ON_HOST)


def test_a_move_to_the_gpu_copies_so_the_source_keeps_its_value():
    with run():
        count = torch.ones(1)
        count.cuda().add_(1)
    assert count == 1


def test_a_choice_that_was_made_at_import_counts(tmp_path):
    source = "GPU = torch.cuda.is_available()\ndef make(): return torch.ones(1)"
    with _stand_in.importing():
        module = import_source(tmp_path / "target.py", source)
    with run():
        assert not is_on_host(module.make())


def test_a_choice_within_a_library_does_not_hide_the_users_tensors(tmp_path):
    source = "GPU = torch.cuda.is_available()\ndef make(): return torch.ones(1)\n"
    source += "def call(function, tensor): return function(tensor)"
    with _stand_in.importing():
        library = import_source(tmp_path / "site-packages/library.py", source)
    with run():
        assert is_on_host(torch.ones(1))
        assert not is_on_host(library.make())
        assert not library.call(is_on_host, torch.ones(1))


def test_an_import_that_names_no_gpu_keeps_its_aliases():
    weight = nn.Linear(1, 1).weight
    with _stand_in.importing():
        leaf = torch.ones(1, requires_grad=True)
        assert leaf.to(weight.device) is leaf
        assert weight.cpu() is weight


@pytest.mark.usefixtures("one_rank")
def test_object_collectives_do_not_count_and_plain_ones_do(monkeypatch):
    answers = []
    broadcast = dist.ProcessGroup.broadcast

    def asking(group, tensors, *options):
        answers.append(is_on_host(tensors[0]))
        return broadcast(group, tensors, *options)

    monkeypatch.setattr(dist.ProcessGroup, "broadcast", asking)
    with run():
        dist.broadcast_object_list(["anything"], src=0)
        dist.broadcast(torch.ones(1), src=0)
    assert answers == [False, False, True]


@pytest.mark.usefixtures("one_rank")
def test_ddp_with_a_device_moves_its_inputs():
    class Asking(nn.Linear):
        def forward(self, x):
            return is_on_host(x)

    with run():
        assert not nn.parallel.DistributedDataParallel(Asking(1, 1), device_ids=[1])(torch.ones(1))
        assert nn.parallel.DistributedDataParallel(Asking(1, 1))(torch.ones(1))
