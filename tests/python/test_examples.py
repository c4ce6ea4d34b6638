import pytest

SCALED = "gradient scaled"
CUT = "gradient cut"


def test_open_clip_gives_the_known_answers_and_replays_them(program):
    outcome = program("check", program.root / "examples/open_clip_losses.py", "--cases", 100)
    assert outcome.status == 1
    failing = {
        "default_flags": SCALED,
        "local_loss": CUT,
        "forgotten_rank_arguments": "value local-only",
    }
    assert outcome.faults() == {
        "gather_with_grad": "pass",
        "local_loss_and_gather_with_grad": "pass",
        **failing,
    }
    default = outcome.finding("default_flags")
    assert (default["tensor"], default["factor"]) == ("image", "1/W")
    assert 'scales={"image": "1/W", "text": "1/W"}' in default["message"]
    assert "the gradient of scale are right" in default["message"]
    for name in failing:
        assert outcome.finding(name)["case"]["rows"] == [1, 1]
        assert outcome.finding(name)["case"]["dims"]["d"] <= 2
    assert program("replay", ".rankcheck").faults() == failing


@pytest.mark.nightly
def test_open_clips_other_losses(program):
    files = [
        program.root / "examples" / name
        for name in ("open_clip_siglip.py", "open_clip_variants.py")
    ]
    expected = {
        f"SigLipLoss[dist_impl={each}]": "pass" for each in ("bidir", "shift", "reduce", "gather")
    }
    for loss in ("ClipLoss", "DistillClipLoss", "CoCaLoss"):
        for local, fault in [(False, SCALED), (True, CUT)]:
            expected[f"{loss}[local_loss={local},gather_with_grad=False]"] = fault
            expected[f"{loss}[local_loss={local},gather_with_grad=True]"] = "pass"
    assert program("check", *files, "--cases", 30).faults() == expected


@pytest.mark.parametrize(
    ("target", "fault"),
    [("examples/new_loss.py", SCALED), ("{build}/lib/libnew_loss.so", CUT)],
)
def test_a_new_loss_fails_and_is_mended(program, target, fault):
    outcome = program("check", program.root / target.format(build=program.build))
    assert outcome.faults() == {"first_try": fault, "mended": "pass"}
    assert program("replay", ".rankcheck").faults() == {"first_try": fault}


def test_accumulation_counts_the_scale_once_per_chunk(program):
    outcome = program("check", program.root / "examples/accumulation.py", "--cases", 40)
    assert outcome.faults() == {"accumulated": SCALED, "mended": "pass"}
    finding = outcome.finding("accumulated")
    assert (finding["tensor"], finding["factor"]) == ("scale", "chunks")
    assert "the gradient of encoder.* are right" in finding["message"]


@pytest.mark.nightly
def test_gradcache_on_minilm_equals_the_full_batch(program):
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "config.json")
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded here: {error}")
    example = program.root / "examples/gradcache_minilm.py"
    outcome = program("check", example, "--cases", 2, "--world-sizes", 2)
    assert outcome.faults() == {"gradcache_step": "pass"}


def test_six_losses_pass_and_their_twins_fail_with_the_right_cause(program):
    faults = {
        "supervised_contrast": "value pairs",
        "variance_and_covariance": "value local-only",
        "CentredDistillation": "state scaled",
        "hardest_negative": CUT,
        "NormalisedClassifier": "value unweighted",
        "upcast_contrast": SCALED,
    }
    outcome = program("check", program.root / "tests/python/subjects/losses.py", "--cases", 100)
    assert outcome.faults() == {
        **{f"{name}[broken=False]": "pass" for name in faults},
        **{f"{name}[broken=True]": fault for name, fault in faults.items()},
    }
    assert "judged at float32" in outcome["upcast_contrast[broken=False]"]["notes"][0]
