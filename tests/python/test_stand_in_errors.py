"""Code that needs a real GPU is told from code with a bug."""

import pytest
import torch
from standing_in import fresh_process, import_source, run  # noqa: F401

from rankcheck._stand_in import cannot_run_here

REASONS = {
    "import flash_attn.flash_attn_interface": "it imports flash_attn",
    "import fused_layer_norm_cuda": "it imports fused_layer_norm_cuda, which needs a GPU",
    "try: import apex\n    except ImportError: raise ImportError('get apex')": "it imports apex",
    "raise OSError('libcudart.so.12: cannot open shared object file')": "it loads libcudart.so",
    "torch.cuda.CUDAGraph()": "it captures a CUDA graph",
    "torch.ops.aten._fused_dropout(x, 0.5)": "aten::_fused_dropout has no CPU kernel",
    "raise RuntimeError('x must be a CUDA tensor')": "it calls a kernel that takes only CUDA",
    "torch.cuda.current_blas_handle()": "it uses the GPU in a way",
    "exec('1 / 0', {'__name__': 'triton.runtime.driver'})": "it runs a Triton kernel",
    "x @ torch.ones(3).cuda()": None,
    "import a_module_with_a_typo": None,
    "try: import apex\n    except ImportError: x.no_such_method()": None,
    "try: import apex\n    except ImportError: import a_module_with_a_typo": None,
    "torch.cuda.no_such_function()": None,
    "torch.ones(1, device='cuda:first')": None,
    "torch.ones(1, device=-1)": None,
    "torch.ones(2, dtype=torch.int64).softmax(0)": None,
    "raise KeyError('cuda')": None,
    "assert x.is_cuda and x.dim() == 2, 'x must be a CUDA tensor with two axes'": None,
    "assert torch.ones(1).is_cuda, 'it must be on the GPU'": None,
}


@pytest.mark.parametrize("body", REASONS)
def test_the_reason_why_code_cannot_run(body, tmp_path):
    module = import_source(tmp_path / "code.py", f"def function(x):\n    {body}\n")
    x = torch.ones(2)
    with run(), pytest.raises(Exception) as raised:  # noqa: PT011
        module.function(x)
    reason = cannot_run_here(raised.value)
    assert reason is None if REASONS[body] is None else reason.startswith(REASONS[body])


@pytest.mark.parametrize("body", ["x.to(0)", "assert x.is_cuda"])
def test_asking_about_an_error_marks_the_run_where_python_does_not_show_it(body, tmp_path):
    module = import_source(tmp_path / "code.py", f"def function(x):\n    {body}\n")
    with pytest.raises(Exception) as raised:  # noqa: PT011
        module.function(torch.ones(1))
    with run(active=False) as use:
        assert cannot_run_here(raised.value) is None
    assert use.wanted


def test_a_failed_assert_that_is_not_about_the_gpu_wants_nothing(tmp_path):
    source = "def function(x):\n    y = x.device\n    assert x.dim() == 2 or x.device != y\n"
    module = import_source(tmp_path / "code.py", source)
    with run(active=False) as use, pytest.raises(AssertionError):
        module.function(torch.ones(1))
    assert not use.wanted
