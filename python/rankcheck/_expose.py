from __future__ import annotations

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch


def expose(**tensors: torch.Tensor) -> None:
    """Submit masks or statistics for comparison with the reference's of the same names.

    Outside a check it does nothing.
    """
    native = sys.modules.get("rankcheck._native")
    if native is not None:
        for name, tensor in tensors.items():
            native.expose(name, sys.modules["torch"].as_tensor(tensor))
