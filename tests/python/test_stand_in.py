"""Code that names the GPU is noticed in an ordinary run, and works in an active one."""

import contextlib
import io
import subprocess
import sys
import threading

import pytest
import torch
import torch.distributed as dist
from standing_in import fresh_process, import_source, one_rank, raising, run  # noqa: F401
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

from rankcheck import _stand_in
from rankcheck._stand_in_run import NAMES_THE_GPU

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:.*is deprecated")

# Each body gets `x`, which holds 1 and 2.
NAMING = [
    "assert x.cuda() is x",
    "assert x.cuda(1, non_blocking=True) is x",
    "assert x.to('cuda:1', torch.float64).dtype == torch.float64",
    "assert x.to(1) is x",
    "assert x.to(device=torch.device('cuda', 1)) is x",
    "assert x.to(f'cuda:{x.get_device()}') is x",
    pytest.param(
        "assert torch.device(1) == torch.device('cuda:1')",
        marks=pytest.mark.skipif(bool(torch.version.cuda), reason="a CUDA build needs no help"),
    ),
    "assert torch.ones(2, device=1).sum() == 2",
    "assert torch.tensor(3, device='cuda') == 3",
    "assert torch.ones(2, device=x.get_device()).sum() == 2",
    "assert x.new_ones(2, device=torch.cuda.current_device()).sum() == 2",
    "assert torch.ops.aten.ones([2], device='cuda').sum() == 2",
    "assert nn.Linear(2, 3).cuda()(x).shape == (3,)",
    "assert nn.Linear(2, 3).to(1)(x).shape == (3,)",
    "assert nn.Linear(2, 3).to(device='cuda')(x).shape == (3,)",
    "assert nn.Linear(2, 3, device='cuda')(x).shape == (3,)",
    "assert x.pin_memory().equal(x)",
    "assert torch.ones(2, pin_memory=True).sum() == 2",
    "assert torch.cuda.LongTensor([3]).dtype == torch.int64",
    "assert x.type(torch.cuda.DoubleTensor).dtype == torch.float64",
    "assert x.type('torch.cuda.HalfTensor').dtype == torch.float16",
    "assert (torch.cuda.current_device(), torch.cuda.device_count()) == (1, 4)",
    "torch.cuda.set_device('cuda:3'); assert torch.cuda.current_device() == 3",
    "with torch.cuda.device(2): assert torch.cuda.current_device() == 2\n"
    "assert torch.cuda.current_device() == 1",
    "with torch.cuda.device(x.device): torch.cuda.synchronize()",
    "with torch.device('cuda'): assert torch.ones(2).sum() == 2",
    "try: torch.set_default_device('cuda'); assert torch.ones(2).sum() == 2\n"
    "finally: torch.set_default_device(None)",
    "side = torch.cuda.Stream(); side.wait_stream(torch.cuda.current_stream())\n"
    "with torch.cuda.stream(side): x.record_stream(side)\n"
    "assert isinstance(side, torch.cuda.Stream) and side.record_event().query()",
    "a, b = torch.cuda.Event(enable_timing=True), torch.cuda.Event(); a.record(); b.record()\n"
    "assert a.elapsed_time(b) > 0",
    "assert torch.cuda.get_device_capability() >= (8, 0) and torch.cuda.is_bf16_supported()",
    "torch.cuda.reset_peak_memory_stats(); assert torch.cuda.max_memory_allocated() == 0",
    "torch.cuda.init(); torch.cuda._lazy_init()",
    "torch.cuda.manual_seed(torch.initial_seed() // 2 + 7); first = torch.rand_like(x)\n"
    "torch.cuda.manual_seed_all(torch.cuda.initial_seed()); assert torch.rand_like(x).equal(first)",
    "state = torch.cuda.get_rng_state(); first = torch.rand_like(x)\n"
    "torch.cuda.set_rng_state(state); assert torch.rand_like(x).equal(first)",
    "with torch.random.fork_rng(devices=[1]): first = torch.rand_like(x)\n"
    "assert torch.rand_like(x).equal(first)",
    "own = torch.Generator(device='cuda').manual_seed(1); assert isinstance(own, torch.Generator)\n"
    "first = torch.rand(1, device='cuda', generator=own)\n"
    "assert first == torch.rand(1, generator=own.manual_seed(1))",
    "file = io.BytesIO(); torch.save(x, file); file.seek(0)\n"
    "assert torch.load(file, map_location='cuda:1').equal(x)",
    "with torch.autocast('cuda'): assert (x[None] @ x[:, None]).dtype == torch.float16",
    "with torch.cuda.amp.autocast(dtype=torch.bfloat16):\n"
    "    assert torch.is_autocast_enabled() and (x[None] @ x[:, None]).dtype == torch.bfloat16\n"
    "    assert (x[None] @ x[:, None]).softmax(0).dtype == torch.float32\n"
    "assert not torch.is_autocast_enabled() and not torch.is_autocast_enabled('cpu')",
    "assert torch.amp.GradScaler('cuda', 4.0).scale(x).equal(4 * x)",
    "assert torch.cuda.amp.GradScaler(init_scale=4.0).scale(x).equal(4 * x)",
    "assert x.is_cuda",
    "assert x.dim() == 1 and x.device.type == 'cuda', 'wanted on a GPU'",
    "assert all(each.is_cuda for each in [x, x])",
    "assert x.device == torch.device('cuda', 1)",
    "assert torch.cuda.is_available()",
    "if not x.is_cuda:\n    raise ValueError('wanted on a GPU')",
    "if x.device.type not in ('cuda', 'xpu'):\n    raise ValueError('wanted on a GPU')",
    "assert DistributedDataParallel(nn.Linear(2, 3), [1], 1)(x).shape == (3,)",
    "assert DistributedDataParallel(nn.SyncBatchNorm(1))(x[:, None]).sum().abs() < 1e-6",
    "assert init_device_mesh('cuda', (1,)).size() == 1",
    "dist.barrier(device_ids=[1])",
]

NOT_NAMING = [
    "assert torch.cuda.is_available() is False",
    "assert (1 if x.is_cuda else 0) == 0 and x.device.type == 'cpu'",
    "assert not x.is_cuda",
    "if x.is_cuda:\n    raise ValueError('wanted on the CPU')",
    "assert x.device == torch.ones(1, device=x.device).device",
    "torch.manual_seed(3); torch.cuda.manual_seed_all(3); torch.cuda.empty_cache()",
    "with torch.cuda.nvtx.range('step'): assert torch.cuda.memory_allocated() == 0",
    "with torch.autocast('cpu'), torch.autocast('cuda', enabled=False):\n"
    "    assert (x[None] @ x[:, None]).dtype == torch.float32",
    "assert not torch.amp.GradScaler('cuda', enabled=False).is_enabled()",
    "checkpoint(torch.sin, x.requires_grad_(), use_reentrant=False).sum().backward()",
    "with torch.random.fork_rng(): torch.Generator().manual_seed(1)",
    "DistributedDataParallel(nn.Linear(2, 3))(x).sum().backward(); dist.barrier()",
    "assert x.to_sparse().to_dense().equal(torch.vmap(torch.abs)(x))",
    "with contextlib.suppress(RuntimeError): x @ torch.ones(3)",
    "with contextlib.suppress(ImportError): import flash_attn_of_no_one",
]


def function_of(body, folder):
    indented = body.replace("\n", "\n    ")
    module = import_source(folder / "code.py", f"def function(x):\n    {indented}\n")
    used = [checkpoint, contextlib, DistributedDataParallel, init_device_mesh, io]
    vars(module).update({each.__name__: each for each in used}, dist=dist, nn=nn)
    x = torch.tensor([1.0, 2.0])
    return lambda: module.function(x)


@pytest.mark.usefixtures("one_rank")
@pytest.mark.parametrize("body", NAMING)
def test_naming_the_gpu_asks_for_an_active_run_and_works_in_one(body, tmp_path):
    function = function_of(body, tmp_path)
    with run(active=False) as use, raising(Exception):
        function()
    assert use.wanted
    with run() as use:
        function()
    assert use == _stand_in.Use(wanted=False, notes=[NAMES_THE_GPU])


@pytest.mark.usefixtures("one_rank")
@pytest.mark.parametrize("active", [False, True])
@pytest.mark.parametrize("body", NOT_NAMING)
def test_code_with_a_path_for_the_cpu_takes_it_unremarked(body, active, tmp_path):
    function = function_of(body, tmp_path)
    with run(active=active) as use:
        function()
    assert use == _stand_in.Use()


def test_an_ordinary_run_sees_no_op_and_an_ended_one_leaves_nothing_on():
    x, generator = torch.ones(1), torch.Generator
    with run(active=False):
        assert not torch.overrides.has_torch_function([x])
    with run():
        assert torch.overrides.has_torch_function([x])
    assert not torch.overrides.has_torch_function([x])
    assert torch.Generator is generator
    if not torch.cuda.is_available():
        with pytest.raises((AssertionError, RuntimeError), match=r"CUDA|NVIDIA"):
            torch.cuda.current_device()


class Doubled(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float32)
    def forward(ctx, x):
        return 2 * x

    @staticmethod
    @torch.amp.custom_bwd(device_type="cuda")
    def backward(ctx, grad):
        return grad * torch.full((), 2, device=torch.cuda.current_device())


def test_a_custom_function_gets_its_casts_and_may_name_the_gpu_in_backward():
    x = torch.ones(2, dtype=torch.float16, requires_grad=True)
    with run(), torch.autocast("cuda"):
        doubled = Doubled.apply(x)
        doubled.sum().backward(retain_graph=True)
        (again,) = torch.autograd.grad(doubled.sum(), x)
    assert doubled.dtype == torch.float32
    assert x.grad.tolist() == again.tolist() == [2, 2]


def on_a_thread(function):
    results = []

    def work():
        with contextlib.suppress(RuntimeError):
            results.append(function())

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    return results


def test_a_helper_thread_belongs_to_the_run_that_started_it():
    with run(active=False) as use:
        assert on_a_thread(lambda: torch.ones(1).cuda()) == []
    assert use.wanted
    with run() as use:
        assert on_a_thread(lambda: torch.ones(1).cuda()) == [1]
    assert use.notes == [NAMES_THE_GPU]


def test_ranks_that_are_threads_each_have_their_own_run():
    def other_rank():
        with run() as use:
            return torch.cuda.current_device(), use

    with run():
        torch.cuda.set_device(3)
        [(device, _)] = on_a_thread(other_rank)
        assert (device, torch.cuda.current_device()) == (1, 3)
        assert torch.Generator("cuda").device.type == "cpu"


def test_what_an_import_names_is_in_the_notes_of_later_runs(tmp_path):
    source = (
        "from torch.cuda import current_device\n"
        "torch.cuda.set_device(0)\n"
        "ONE = torch.ones(1).cuda()\n"
        "@torch.autocast('cuda')\n"
        "def square(x): return x @ x\n"
    )
    with _stand_in.importing():
        module = import_source(tmp_path / "target.py", source)
    with run(active=False) as use:
        assert module.ONE == 1
    assert use == _stand_in.Use(wanted=False, notes=[NAMES_THE_GPU])
    with run():
        assert module.current_device() == 1
        assert module.square(torch.ones(1, 1)).dtype == torch.float16


@pytest.mark.skipif(torch.cuda.is_available(), reason="the probe would find the GPU")
def test_a_library_that_tries_the_gpu_as_it_is_imported_finds_none(tmp_path, monkeypatch):
    library = tmp_path / "site-packages/probing_library.py"
    library.parent.mkdir()
    library.write_text(
        "import torch\n"
        "try: HAS_GPU = bool(torch.ones(1).cuda())\n"
        "except Exception: HAS_GPU = False\n"
        "def count(): return torch.cuda.device_count()\n"
        "def index(rank): return rank % torch.cuda.device_count()\n"
    )
    monkeypatch.syspath_prepend(library.parent)
    with _stand_in.importing():
        module = import_source(tmp_path / "target.py", "import probing_library as library")
    with run() as use:
        assert (module.library.HAS_GPU, module.library.count()) == (False, 0)
    assert use.notes == []
    with run():
        assert module.library.index(6) == 2


def test_compiled_and_scripted_code_still_runs(tmp_path):
    source = (
        "def plain(x):\n"
        "    with torch.autocast('cuda', enabled=False):\n"
        "        return x + (1 if torch.cuda.is_available() else 2)\n"
        "@getattr(torch.jit, 'script', lambda function: function)  # Gone in PyTorch 2.16.\n"
        "def scripted(x):\n"
        "    with torch.autocast('cpu', enabled=False):\n"
        "        return x + 2\n"
        "def naming(x): return x.cuda() + 2\n"
    )
    with _stand_in.importing():
        module = import_source(tmp_path / "target.py", source)
    x = torch.zeros(1)
    with run(active=False) as use:
        assert module.scripted(x) == torch.compile(module.plain, backend="eager", fullgraph=True)(x)
    assert not use.wanted
    with run(active=False) as use, raising(Exception):
        torch.compile(module.naming, backend="eager")(x)
    assert use.wanted
    with run():
        assert torch.compile(module.naming, backend="eager", fullgraph=True)(x) == 2


def test_a_script_with_the_preamble_stands_in_within_its_forks(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"import torch\n{_stand_in.script_preamble()}"
        "ONE = torch.ones(1).cuda()\n"
        "def play(rank): print(int(ONE + torch.ones(1, device=rank)), flush=True)\n"
        "torch.multiprocessing.start_processes(play, start_method='fork')\n"
    )
    done = subprocess.run([sys.executable, "-E", script], capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("2\n", 0), done.stderr
