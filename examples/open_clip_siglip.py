"""open_clip's SigLipLoss, in each of its ways to move texts between ranks. All four pass."""

from open_clip.loss import SigLipLoss

import rankcheck

# The class names rank and world_size in its constructor, so it needs no wrapper.
rankcheck.subject("siglip", variants={"dist_impl": ["bidir", "shift", "reduce", "gather"]})(
    SigLipLoss
)
