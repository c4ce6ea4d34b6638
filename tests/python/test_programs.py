"""A slice of the generated programs. ci/nightly judges a thousand pairs."""

from programs import tally

# Explaining a failure takes seconds, so the slice is small.
SEED = 50


def test_correct_programs_pass_and_their_faulty_twins_fail():
    result = tally.run(SEED, range(4, 7))
    assert result.meets_target(), "\n\n".join([str(result), *(m.file() for m in result.mistakes)])
