"""What every subject here is: one step of a small model, which calls backward itself."""

from torch import nn

import rankcheck


def small_model():
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 3))


training_step = rankcheck.subject(
    inputs={"model": rankcheck.module(small_model), "x": rankcheck.rows(3, grad=False)},
    backward=True,
    dtypes=["float64", "float32"],
)
