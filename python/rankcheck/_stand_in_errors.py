"""Reads exceptions: which ones an active run would avoid, and which only a real GPU would."""

from __future__ import annotations

import re
import sys
import traceback
from types import CodeType, FrameType

from rankcheck import _stand_in_callers as callers
from rankcheck._stand_in_batch_norm import KERNELS
from rankcheck._stand_in_guards import demanded_device
from rankcheck._stand_in_run import NeedsGpu, current, served

# What PyTorch says where it is asked for a GPU and has none. No patch comes before most of these.
_NO_GPU = re.compile(
    r"Cannot access accelerator device|not compiled with CUDA|compiled without CUDA"
    r"|without ATen_cuda library|not linked with support for cuda|requires CUDA support"
    r"|pin_memory=True requires|[Nn]o pinned memory allocator|Found no NVIDIA driver"
    r"|No CUDA GPUs are available|CUDA driver version is insufficient"
    r"|Cannot re-initialize CUDA|with arguments from the 'CUDA' backend"
    r"|type torch\.cuda\.\w+ not available|has no attribute '_cuda_|instantiate dummy base class"
)
_AVOIDABLE = re.compile(
    # A tensor's get_device() is -1 here, and its device.index is None.
    rf"{_NO_GPU.pattern}|Device index must not be negative|device string: 'cuda:(-1|None)'"
    rf"|run 'aten::({'|'.join(KERNELS)})'"
)
_NO_CPU_KERNEL = re.compile(r"Could not run '([^']+)' with arguments from the 'CPU' backend")
_GPU_LIBRARY = re.compile(r"\blib(cuda|cudart|cublas|cudnn|nccl|nvrtc|c10_cuda|torch_cuda)\.so")
_GPU_PACKAGE = re.compile(
    r"amp_C|apex|cupy|deep_ep|deep_gemm|flash_attn\w*|flashinfer|pycuda|transformer_engine\w*"
    r"|triton|xformers|cuda|\w+_cuda"
)
_REASONS = {
    "it calls a kernel that takes only CUDA tensors": re.compile(
        r"must be (a |an )?(CUDA|GPU) tensor|must be on (a |the )?(CUDA|GPU)"
        r"|Expected \S*is_cuda\(\) to be true|[Nn]ot (implemented|supported) on (the )?CPU"
    ),
    "it builds a CUDA extension": re.compile(r"CUDA_HOME environment variable is not set"),
    "it needs NCCL itself": re.compile(
        r"doesn't have NCCL built in|NCCL is only supported with GPUs"
    ),
    "it needs a real GPU": re.compile(rf"{_NO_GPU.pattern}|needs a non-CPU accelerator"),
}
_KINDS = (RuntimeError, AssertionError, TypeError, ValueError, OSError, AttributeError)
_TOOLS = (4, 3)  # Of sys.monitoring. The others are for debuggers, coverage and profilers.


def cannot_run_here(error: BaseException) -> str | None:
    """Why only a real GPU could run the code that raised this. None for an ordinary bug.

    If an active run would avoid the error, the current run is marked as wanting that.
    """
    frames = list(traceback.walk_tb(error.__traceback__))
    if frames and _want_if_avoidable(error, *frames[-1]):
        return None
    if any(frame.f_globals.get("__name__", "").split(".")[0] == "triton" for frame, _ in frames):
        return "it runs a Triton kernel"
    if reason := _reason_in(error):
        return reason
    # An error that merely follows another, as in the fallback after a failed import, is its own.
    earlier = error.__cause__ or (error.__context__ if isinstance(error, ImportError) else None)
    is_second_import = isinstance(error, ImportError) and error.name is not None
    return cannot_run_here(earlier) if earlier is not None and not is_second_import else None


def _reason_in(error: BaseException) -> str | None:
    if isinstance(error, NeedsGpu):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        parts = (error.name or "").split(".")
        if _GPU_PACKAGE.fullmatch(parts[0]) or parts[-1].endswith("_cuda"):
            return f"it imports {error.name}, which needs a GPU"
    if isinstance(error, ImportError | OSError) and (library := _GPU_LIBRARY.search(str(error))):
        return f"it loads {library[0]}"
    if not isinstance(error, _KINDS):
        return None
    if op := _NO_CPU_KERNEL.search(str(error)):
        return f"{op[1]} has no CPU kernel"
    # A guard was told that it is on a GPU, so whatever its words, it failed for another reason.
    frames = list(traceback.walk_tb(error.__traceback__))
    if frames and demanded_device(*frames[-1]) is not None:
        return None
    return next((why for why, words in _REASONS.items() if words.search(str(error))), None)


def _want_if_avoidable(error: BaseException, frame: FrameType, line: int) -> bool:
    run = current()
    if run is None or run.active:
        return False
    is_guard = demanded_device(frame, line) is not None
    if (is_guard or _says_no_gpu(error)) and served() is not None:
        run.use.wanted = True
    return run.use.wanted


def _says_no_gpu(error: BaseException) -> bool:
    text = error.args[0] if isinstance(error, RuntimeError | TypeError) and error.args else None
    return isinstance(text, str) and _AVOIDABLE.search(text) is not None


def _on_raise(_code: CodeType, _offset: int, error: BaseException) -> None:
    if current() is not None and not isinstance(error, AttributeError | KeyError | StopIteration):
        frame = callers.caller()
        _want_if_avoidable(error, frame, frame.f_lineno)


def install() -> None:
    """From Python 3.12 on, an exception is seen as it is raised, even if it is then caught."""
    if sys.version_info >= (3, 12):
        monitoring = sys.monitoring
        tool = next((each for each in _TOOLS if monitoring.get_tool(each) is None), None)
        if tool is not None:
            monitoring.use_tool_id(tool, "rankcheck's stand-in")
            monitoring.register_callback(tool, monitoring.events.RAISE, _on_raise)
            monitoring.set_events(tool, monitoring.events.RAISE)
