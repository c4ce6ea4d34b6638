"""Tells libraries that the CPU is the device, where they would else take each rank to be alone."""

import os
import sys

_ACCELERATE_ON_CPU = "ACCELERATE_USE_CPU"  # transformers reads it too.


def choose_cpu() -> None:
    if _ACCELERATE_ON_CPU.encode() not in os.environb:
        os.environb[_ACCELERATE_ON_CPU.encode()] = b"true"
    # PartialState(cpu=False) does not read that variable.
    state = getattr(sys.modules.get("accelerate.state"), "PartialState", None)
    if state is not None and state.__init__.__defaults__ == (False,):
        state.__init__.__defaults__ = (True,)


def script_lines() -> str:
    is_needed = "accelerate.state" in sys.modules
    return f'os.environ["{_ACCELERATE_ON_CPU}"] = "true"\n\n' if is_needed else ""
