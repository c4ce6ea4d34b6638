"""Each rank has its own share of Python's and NumPy's global generators."""

import pytest

SUBJECT = """
import random
import numpy

def draw():
    # One Gaussian leaves a spare, which lies outside the twister's state.
    return random.gauss(0, 1), numpy.random.randn(), random.random(), numpy.random.rand()

def ahead(count):
    saved = random.getstate(), numpy.random.get_state(legacy=False)
    draws = [draw() for _ in range(count)]
    random.setstate(saved[0])
    numpy.random.set_state(saved[1])
    return draws

@subject(inputs=X)
def undisturbed(x):
    expected = ahead(4)
    everyones = [None] * dist.get_world_size()
    dist.all_gather_object(everyones, expected[0])
    assert all(len(set(column)) == len(everyones) for column in zip(*everyones))
    # Ranks begin to draw at different times, so used and unused generators meet.
    for turn in range(4):
        if turn >= dist.get_rank() % 4:
            assert draw() == expected.pop(0)
        dist.barrier()
    return spread(x)
"""

OTHER_GENERATOR = """
numpy.random.set_bit_generator(numpy.random.PCG64(1))
"""


@pytest.mark.parametrize("setup", ["", OTHER_GENERATOR], ids=["twister", "other"])
def test_a_rank_draws_the_same_whatever_the_others_draw(program, setup):
    outcome = program.check(SUBJECT + setup, "--world-sizes", "1-4", cases=12)
    assert outcome.faults() == {"undisturbed": "pass"}
