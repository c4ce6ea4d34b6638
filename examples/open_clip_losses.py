"""open_clip's ClipLoss, unmodified, under each setting of its flags. Three of the five fail."""

import torch.distributed as dist
from open_clip.loss import ClipLoss

import rankcheck


def clip_loss(**flags):
    return ClipLoss(rank=dist.get_rank(), world_size=dist.get_world_size(), **flags)


@rankcheck.subject("clip")
def default_flags(image, text, scale):
    """The features' gradient is 1/W of the right one, and the scale's is right."""
    return clip_loss()(image, text, scale)


@rankcheck.subject("clip")
def local_loss(image, text, scale):
    """Other ranks' losses send no gradient to this rank's rows."""
    return clip_loss(local_loss=True)(image, text, scale)


@rankcheck.subject("clip")
def gather_with_grad(image, text, scale):
    return clip_loss(gather_with_grad=True)(image, text, scale)


@rankcheck.subject("clip")
def local_loss_and_gather_with_grad(image, text, scale):
    return clip_loss(local_loss=True, gather_with_grad=True)(image, text, scale)


@rankcheck.subject("clip")
def forgotten_rank_arguments(image, text, scale):
    """Left at rank=0 and world_size=1, it never gathers."""
    return ClipLoss(local_loss=True, gather_with_grad=True)(image, text, scale)
