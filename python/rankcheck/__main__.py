"""The command line, under Python."""

import atexit
import contextlib
import gc
import os
import sys
from typing import NoReturn

from rankcheck import _engine
from rankcheck._errors import UsageError

_INTERRUPTED = 2
_MISUSE = 4


def main() -> NoReturn:
    # This process only imports and forks, and collecting would take a fifth of that time.
    gc.disable()
    # Otherwise a target that calls torch.cuda.is_available() as it is imported starts CUDA here,
    # and no forked worker can use it.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    try:
        native = _engine.load()
        # Workers are forked, and a thread pool does not survive that.
        sys.modules["torch"].set_num_threads(1)
        # As with python -m, modules in the working folder can be targets.
        sys.path.append(os.getcwd())
        status = native.main([os.fsencode(argument) for argument in sys.argv[1:]])
    except UsageError as error:
        print(f"rankcheck: {error}", file=sys.stderr)
        status = _MISUSE
    except KeyboardInterrupt:
        status = _INTERRUPTED
    # Tearing the interpreter down takes seconds once PyTorch is in it.
    atexit._run_exitfuncs()
    with contextlib.suppress(BrokenPipeError):
        print(end="", flush=True)
    os._exit(status)


if __name__ == "__main__":
    main()
