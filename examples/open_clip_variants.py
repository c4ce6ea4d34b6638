"""One declaration for each of open_clip's softmax losses, over both of their flags.

Each passes with gather_with_grad=True, and fails without.
"""

from open_clip.loss import ClipLoss, CoCaLoss, DistillClipLoss

import rankcheck
from rankcheck import rows, shared, tokens

FLAGS = {"local_loss": [False, True], "gather_with_grad": [False, True]}
STUDENT = {"image": rows("d", unit=True), "text": rows("d", unit=True)}
SCALE = shared(low=1, high=100)
TEACHER = {
    "teacher_image": rows("teacher_d", unit=True, grad=False),
    "teacher_text": rows("teacher_d", unit=True, grad=False),
    "teacher_scale": shared(low=1, high=100, grad=False),
}
# Without padding. With pad=0 the caption loss fails as well: it is a mean of each rank's mean over
# its real tokens, and ranks hold different numbers of those.
CAPTIONS = {"logits": rows("length", "vocabulary"), "labels": tokens("length", "vocabulary")}

rankcheck.subject("clip", variants=FLAGS)(ClipLoss)

rankcheck.subject(inputs={**STUDENT, "scale": SCALE, **TEACHER}, variants=FLAGS)(DistillClipLoss)


@rankcheck.subject(
    name="CoCaLoss",
    inputs={**STUDENT, **CAPTIONS, "scale": SCALE},
    variants=FLAGS,
    dims={"length": (1, 6), "vocabulary": (2, 12)},
)
class WeightedCoCaLoss(CoCaLoss):
    def __init__(self, rank, world_size, **flags):
        super().__init__(
            caption_loss_weight=2.0,
            clip_loss_weight=1.0,
            pad_id=-1,
            rank=rank,
            world_size=world_size,
            **flags,
        )
