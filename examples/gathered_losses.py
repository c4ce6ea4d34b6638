"""sentence-transformers' losses with gather_across_devices, on embeddings that are given."""

import torch
from sentence_transformers.sentence_transformer import losses
from tokenizers import Tokenizer, models
from torch import nn
from transformers import PreTrainedTokenizerFast

from rankcheck import rows, subject

PAIRS = {"anchors": rows("d"), "positives": rows("d")}
TOKENIZER = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.WordLevel({"a": 0}, "a")))


class Given(nn.Module):
    """Stands in for a SentenceTransformer, and returns the embeddings that it is given."""

    tokenizer, max_seq_length = TOKENIZER, 1

    def __init__(self, key: str) -> None:
        super().__init__()
        self.key = key

    def forward(self, features: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        return {"sentence_embedding": features[self.key]}


@subject(inputs=PAIRS, dims={"d": (2, 16)})
def multiple_negatives(anchors: torch.Tensor, positives: torch.Tensor) -> torch.Tensor:
    loss = losses.MultipleNegativesRankingLoss(Given("own"), gather_across_devices=True)
    return loss([{"own": anchors}, {"own": positives}], None)


@subject(
    inputs={**PAIRS, "guides": rows(2, "d", grad=False)},
    dims={"d": (2, 16)},
    variants={"contrast_anchors": [False, True]},
)
def gist(
    anchors: torch.Tensor, positives: torch.Tensor, guides: torch.Tensor, contrast_anchors: bool
) -> torch.Tensor:
    """Fails with contrast_anchors: anchors are not gathered, so the loss depends on the ranks."""
    loss = losses.GISTEmbedLoss(
        Given("own"),
        Given("guide"),
        0.1,
        contrast_anchors=contrast_anchors,
        gather_across_devices=True,
    )
    return loss(
        [{"own": anchors, "guide": guides[:, 0]}, {"own": positives, "guide": guides[:, 1]}], None
    )
