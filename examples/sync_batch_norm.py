"""PyTorch's own SyncBatchNorm. It trains only on a GPU, but one is enough for any world size:

./rankcheck check examples/sync_batch_norm.py --device cuda
"""

from torch import nn

import rankcheck


@rankcheck.subject("syncbn", uneven=True, empty=True, groups=True)
def sync_batch_norm(channels, eps, momentum, affine, track_running_stats, group):
    return nn.SyncBatchNorm(channels, eps, momentum, affine, track_running_stats, group)
