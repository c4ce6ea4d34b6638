"""The command line, under Python."""

import os
import sys
from typing import NoReturn

_INTERRUPTED = 2


def main() -> NoReturn:
    try:
        import torch

        # Workers are forked, and a thread pool does not survive that.
        torch.set_num_threads(1)
        from rankcheck import _native

        status = _native.main([os.fsencode(argument) for argument in sys.argv[1:]])
    except KeyboardInterrupt:
        status = _INTERRUPTED
    sys.exit(status)


if __name__ == "__main__":
    main()
