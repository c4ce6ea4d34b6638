"""PyTorch's own SyncBatchNorm. It trains only on a GPU, for which the CPU stands in:

./rankcheck check examples/sync_batch_norm.py
./rankcheck check examples/sync_batch_norm.py --device cuda
"""

from torch import nn

import rankcheck


# It does not claim empty ranks: in float16, an empty one sends float16 and the others float32.
# In eval mode without running statistics it uses each rank's own batch, and that needs two rows.
@rankcheck.subject("syncbn", uneven=True, groups=True, min_rows=2)
def sync_batch_norm(channels, eps, momentum, affine, track_running_stats, group):
    return nn.SyncBatchNorm(channels, eps, momentum, affine, track_running_stats, group)
