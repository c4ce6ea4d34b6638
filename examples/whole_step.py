"""A whole training step: AdamW with clipping and a schedule, and a moving-average teacher."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

from rankcheck import module, rows, subject


def student(d: int) -> nn.Module:
    return nn.Sequential(nn.Linear(d, 6), nn.GELU(), nn.Linear(6, 3))


@subject(
    inputs={"model": module(student), "x": rows("d", grad=False)},
    backward=True,
    steps=5,
    variants={"teacher_on_rank_0": [False, True]},
)
class Distillation:
    """Fails with teacher_on_rank_0: the other ranks' teachers are left behind."""

    def __init__(self, model: nn.Module, rank: int, teacher_on_rank_0: bool) -> None:
        self.teacher = copy.deepcopy(getattr(model, "module", model)).requires_grad_(False)
        self.optimizer = torch.optim.AdamW(model.parameters(), lr=0.05)
        self.schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimizer, 10)
        self.moves_teacher = rank == 0 or not teacher_on_rank_0

    def __call__(self, model: nn.Module, x: torch.Tensor) -> torch.Tensor:
        loss = F.mse_loss(model(x), self.teacher(x.flip(1) / 2))
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.schedule.step()
        if self.moves_teacher:
            for average, weight in zip(self.teacher.parameters(), model.parameters(), strict=True):
                average.lerp_(weight.detach(), 0.1)
        return loss
