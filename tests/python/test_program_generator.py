"""The generator of programs is broad, and its truth and tally can be trusted."""

from dataclasses import replace

import pytest
from programs import compose, contrastive, encoders, endings, layers, state, terms, truth
from programs.draft import Fault
from programs.source import Program, definitions
from programs.tally import Tally
from programs.verdicts import Verdict

EVEN = '@subject(inputs={"x": rows("d")})\n'


@pytest.fixture(scope="module")
def pairs():
    return [compose.draw(1, number) for number in range(1000)]


def written(pair, correct, twin, single):
    """The pair, with three other losses of `x`."""
    losses = {"correct": correct, "twin": twin, "single": single}
    programs = {
        name: Program(name, f"{EVEN}def {name}(x):\n    return {loss}")
        for name, loss in losses.items()
    }
    return replace(pair, **programs, has_half_path=True, finest_dtype="float64")


def test_a_thousand_pairs_have_every_piece_fault_and_keyword(pairs):
    pieces = [*encoders.ENCODERS, *layers.LAYERS, *state.LAYERS, *terms.TERMS, *contrastive.TERMS]
    names = {piece.__name__ for piece in [*pieces, *endings.ENDINGS]}
    assert {name for pair in pairs for name in pair.pieces} == names
    assert {pair.fault for pair in pairs} == set(Fault)
    words = "uneven= empty= precision= stops= reference=False reference=single"
    for word in [*words.split(), "backward=True", "autocast", "GradScaler"]:
        assert sum(word in pair.correct.text for pair in pairs) >= 10, word
    assert len({pair.correct.text.replace(f"_{pair.number}", "") for pair in pairs}) > 990


def test_a_seed_and_a_number_give_one_pair(pairs):
    assert compose.draw(1, 17) == pairs[17] != compose.draw(2, 17)


def test_the_single_device_form_has_no_collective(pairs):
    for pair in pairs:
        assert "dist." not in definitions([pair.single]), pair.single.text


def test_each_fault_can_make_a_real_difference(pairs):
    for fault in Fault:
        twins = (pair for pair in pairs if pair.fault is fault)
        assert any(truth.really_differs(pair, truth.difference(pair)) for pair in twins), fault


@pytest.mark.parametrize(
    ("twin", "off_by"),
    [
        ("F.dropout(x).square().sum() / x.numel()", 0),
        ("F.dropout(x).square().mean() / dist.get_world_size()", 2 / 3),
        ("F.dropout(x).square().mean() * (1.5 if x.dtype == torch.float16 else 1)", 0.5),
        ("F.dropout(x).square().mean() * (1.5 if len(x) > 32 else 1)", 0.5),
    ],
)
def test_the_emulation_measures_a_known_error(pairs, twin, off_by):
    right = "F.dropout(x).square().mean()"
    assert truth.difference(written(pairs[0], right, twin, right)) == pytest.approx(off_by)


def test_a_wrong_gradient_in_a_correct_program_is_the_generators_fault(pairs):
    spliced = "spliced_gather(x).logsumexp(0).sum()"
    with pytest.raises(truth.GeneratorFault, match="off by"):
        truth.difference(written(pairs[0], spliced, spliced, "x.logsumexp(0).sum()"))


@pytest.mark.parametrize(
    ("correct", "twins", "meets"),
    [
        ("pass", ["fail"] * 99 + ["pass"], True),
        ("pass", ["fail"] * 98 + ["pass"], False),
        ("pass", ["inconclusive"], False),
        ("pass", ["error"], False),
        ("inconclusive", ["fail"], False),
        ("fail", ["fail"], False),
    ],
)
def test_the_target_is_all_passes_and_99_percent_caught(pairs, correct, twins, meets):
    tally, pair = Tally(), pairs[0]
    for word in twins:
        judged = {pair.correct.name: Verdict(correct, "", 1), pair.twin.name: Verdict(word, "", 1)}
        tally.add(pair, 1.0, judged, seed=1)
    assert tally.meets_target() == meets
