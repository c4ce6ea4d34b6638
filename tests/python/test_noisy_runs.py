"""The tolerance rests on noisy runs of the reference. Where those go wrong, no fault may pass."""

import pytest

SUBJECTS = """
@subject(inputs=X, reference=reference)
def right(x):
    return spread(x)

@subject(inputs=X, reference=reference)
def wrong(x):
    return spread(x.detach()) + spread(x) * 0
"""

OTHER_USER_OF_THE_KEY = """
def refuse(op, *arguments, **keywords):
    raise LookupError("the other fallback ran")

other = torch.library.Library("_", "IMPL")
if not torch._C._dispatch_has_backend_fallback(torch._C._dispatch_key_parse("Fake")):
    other.fallback(refuse, "Fake")

def reference(x):
    return x.logsumexp(0).sum()
"""


def test_noise_works_beside_another_user_of_its_dispatch_key(program):
    outcome = program.check(OTHER_USER_OF_THE_KEY + SUBJECTS, "--audit")
    assert outcome["right"]["verdict"] == "pass"
    assert outcome["right"]["coverage"]["dtypes"]["float64"]["inconclusive"] == 0
    assert outcome.finding("wrong")["property"] == "gradient"


def test_a_fault_does_not_pass_where_the_reference_raises_in_every_noisy_run(program):
    reference = """
def reference(x):
    wide = (x.detach().double() * 0 + 0.3).sum().expand(64)
    assert torch.equal(wide * 3, wide * 3), "not the same twice"
    return x.logsumexp(0).sum()
"""
    outcome = program.check(reference + SUBJECTS)
    assert outcome.faults() == {"right": "pass", "wrong": "inconclusive"}
    assert "not the same twice" in outcome["wrong"]["reason"]


@pytest.mark.parametrize(("sizes", "verdict"), [("1", "pass"), ("1,2", "inconclusive")])
def test_conclusive_cases_of_one_rank_do_not_make_a_pass(program, sizes, verdict):
    source = """
        def reference(x):
            return x.sum() if len(x) == 1 else (x + 1e15 - 1e15).sum()

        @subject(inputs=X, reference=reference)
        def drowned(x):
            return gather(x).sum()
    """
    flags = ["--world-sizes", sizes, "--rows=1", "--dtypes=float64", "--properties=value,gradient"]
    assert program.check(source, *flags, "--audit").faults() == {"drowned": verdict}
