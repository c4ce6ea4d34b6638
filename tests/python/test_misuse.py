"""Each mistake exits 4, and says what to change."""

import pytest

import rankcheck


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["check", "missing.py"], "there is no file missing.py"),
        (["check", "clip/nearby"], "rankcheck list"),
        (["check", "no_such_module"], "no built-in, file or importable module"),
        (["check", "--world-sizes", "8-2"], "--world-sizes: the range 8-2 is empty; write 2-8"),
        (["check", "--world-sizes", "0"], "from 1 to 1024"),
        (["check", "--rows", "0"], "at least 1 row"),
        (["check", "clip", "--dims", "width=3"], "they have [d]"),
        (["check", "--dtypes", "int8"], "float64, float32, float16, bfloat16"),
        (["check", "--properties", "speed"], "use one of completes"),
        (["check", "--cases", "0"], "--cases"),
        (["check", "--time", "soon"], "such as 90s"),
        (["check", "--device", "tpu"], "'tpu'"),
        (["check", "--frobnicate"], "--frobnicate"),
        (["replay", "missing.json"], "missing.json"),
    ],
)
def test_a_bad_command_line(program, arguments, advice):
    outcome = program(*arguments)
    assert outcome.status == 4
    assert advice in outcome.text


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("def broken(:", "SyntaxError"),
        ("subject('clip')(lambda image, text: 0)", "write it as (image, text, scale)"),
        ("subject('klip')(spread)", "unknown family 'klip'; use one of attention"),
        ("subject()(spread)", "needs a family"),
        ("subject('gather', inputs=X)(spread)", "remove one"),
        ("subject(inputs=X, dims={'e': [2]})(spread)", "dims names 'e'"),
        ("subject(inputs=X, dims={'d': (8, 2)})(spread)", "put the lower bound first"),
        ("subject(inputs=X, dtypes=['int8'])(spread)", "dtypes: unknown dtype"),
        ("subject(inputs=X, scales={'loss': 'two'})(spread)", 'scales["loss"]'),
        ("subject(inputs=X, variants={'k': [1]})(spread)", "variants names k"),
        ("subject(inputs=X, reference=lambda: 0)(spread)", "the reference has the signature ()"),
        ("subject(inputs=X)(nn.Linear)", "can be given only [rank, world_size"),
    ],
)
def test_a_bad_file(program, source, advice):
    outcome = program.check(source)
    assert outcome.status == 4
    assert advice in outcome.text


@pytest.mark.parametrize(
    ("declare", "advice"),
    [
        (lambda: rankcheck.subject(print), '@rankcheck.subject("clip")'),
        (lambda: rankcheck.subject("clip", unevn=True), "write uneven="),
        (lambda: rankcheck.subject("clip", uneven="yes"), "write uneven=True"),
        (lambda: rankcheck.subject("clip", min_rows="2"), "write min_rows=2"),
        (lambda: rankcheck.subject("clip", world_sizes="2-4"), "write world_sizes=[2, 4]"),
        (lambda: rankcheck.subject("clip", world_sizes=(4, 2)), "write world_sizes=[2, 4]"),
        (lambda: rankcheck.subject("clip", dtypes=[32]), "write dtypes="),
        (lambda: rankcheck.subject("clip", dims=[8]), "write dims="),
        (lambda: rankcheck.subject("clip", options={"scale": []}), "write options="),
        (lambda: rankcheck.subject("clip", variants={"a": True}), "write variants="),
        (lambda: rankcheck.subject("clip", scales="W"), "write scales="),
        (lambda: rankcheck.subject("clip", skip=[1]), "write skip="),
        (lambda: rankcheck.subject("clip", reference="clip"), "write reference="),
        (lambda: rankcheck.subject("clip", name=3), "write name="),
        (lambda: rankcheck.subject(inputs={"x": rankcheck.rows}), "write inputs="),
        (lambda: rankcheck.rows(("n", "d")), 'rows("d")'),
        (lambda: rankcheck.shared(low=1), "shared(low=1, high=100)"),
        (lambda: rankcheck.labels(0), "labels(10)"),
        (lambda: rankcheck.tokens(4, 9, pad="<pad>"), "pad=0"),
        (lambda: rankcheck.choice([1, 2]), "choice(1, 2, 4)"),
        (lambda: rankcheck.module("bert"), "a function that builds the model"),
    ],
)
def test_a_bad_declaration(declare, advice):
    with pytest.raises(rankcheck.UsageError) as error:
        declare()
    assert advice in str(error.value)


def test_mistakes_that_only_a_run_shows(program):
    outcome = program.check(
        """
        subject(inputs=X, name="unreduced")(lambda x: gather(x))
        subject(inputs=X, name="nothing")(lambda x: None)
        subject(inputs=X, name="scales", scales={"y": "W"})(spread)
        subject(inputs=X, name="skip", skip=["decent"])(spread)
        subject("gather", name="exposes")(lambda x: rankcheck.expose(mean=x) or gather(x))
        subject(inputs=X, name="fine")(spread)
        """
    )
    assert outcome.status == 4
    assert outcome["fine"]["verdict"] == "pass"
    for name, advice in {
        "unreduced": "reduce it",
        "nothing": "return the loss",
        "scales": "write one of loss, x",
        "skip": "descent",
        "exposes": "exposes 'mean'",
    }.items():
        assert outcome[name]["verdict"] == "error"
        assert advice in outcome[name]["reason"]


def test_a_file_with_no_subject_exits_5(program):
    outcome = program.check("")
    assert outcome.status == 5
    assert "@rankcheck.subject" in outcome.text


def test_a_references_problems_are_its_own(program):
    outcome = program.check(
        """
        references = {
            "raises": lambda x: 1 / 0,
            "not deterministic": lambda x: x.sum() * int.from_bytes(os.urandom(4), "big"),
            "shape": lambda x: x.repeat(2, 1),
            "NaN": lambda x: x.sum() * float("nan"),
            "SIGABRT": lambda x: os.abort(),
        }
        for problem, reference in references.items():
            subject(inputs=X, name=problem, reference=reference)(spread)
        """
    )
    assert outcome.status == 4
    assert set(outcome.faults().values()) == {"error"}
    for result in outcome.report["subjects"]:
        assert result["name"] in result["reason"]
        assert "the reference's problem" in result["reason"]
