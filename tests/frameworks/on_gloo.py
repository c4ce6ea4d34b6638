"""Runs a file's subjects under torchrun, with no rankcheck. Usage: on_gloo.py MODULE OUTPUT"""

import importlib
import os
import sys
from unittest import mock

import torch
import torch.distributed as dist


def loss_and_gradients(subject, factory):
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(factory().double())
    x = torch.randn(6, 3, dtype=torch.float64).chunk(dist.get_world_size())[dist.get_rank()]
    dist.all_reduce(loss := subject(model, x).detach().reshape(1) / dist.get_world_size())
    return torch.cat([loss, *(each.grad.flatten() for each in model.parameters())])


def main(module_name, output):
    sys.modules["rankcheck"] = mock.Mock(subject=lambda **_: lambda function: function)
    torch.cuda.current_device = lambda: "cpu"  # megatron-core makes its buffers there.
    os.environ["ACCELERATE_USE_CPU"] = "true"
    dist.init_process_group("gloo")
    factory = importlib.import_module("training_step").small_model
    results = {
        name: loss_and_gradients(subject, factory)
        for name, subject in vars(importlib.import_module(module_name)).items()
        if name.startswith(("right_", "wrong_"))
    }
    if dist.get_rank() == 0:
        torch.save(results, output)
    dist.barrier()
    # A library may keep groups whose threads then abort the interpreter as it shuts down.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
