"""A bad declaration is reported, and the file's other subjects still run."""

import os

import pytest
import warm_start
from runs import verdicts

MISTAKES = {
    "keyword": ("subject(inputs=X, unevn=True)", "write uneven="),
    "value": ("subject(inputs=X, min_rows='2')", "write min_rows=2"),
    "input": ("subject(inputs={'x': rows(0)})", 'inputs["x"]: rows() is given 0'),
    "keyword_of_input": ("subject(inputs={'x': rows('d', gard=False)})", "gard"),
    "positional": ("subject('clip', X)", "positional"),
    "bare": ("subject", '@rankcheck.subject("clip")'),
}
SOURCE = (
    "subject(inputs=X, name='before')(spread)\n"
    + "".join(f"@{each}\ndef {name}(x): return spread(x)\n" for name, (each, _) in MISTAKES.items())
    + "subject(inputs=X, name='after')(spread)\n"
)


def load(path):
    from rankcheck import UsageError, _loader, rows

    loaded = _loader.load(os.fsencode(path))
    with pytest.raises(UsageError):  # Once the target is loaded, a mistake raises again.
        rows(0)
    return [(each.name, each.place.line, getattr(each, "problem", None)) for each in loaded]


def test_the_loader_gives_each_mistake_with_its_name_and_line(program):
    path = program.write(SOURCE)
    with warm_start.SERVER.Pool(1) as pool:
        before, *mistakes, after = pool.apply(load, [path])
    assert [(name, problem) for name, _, problem in (before, after)] == [
        ("before", None),
        ("after", None),
    ]
    lines = path.read_text().splitlines()
    assert [name for name, _, _ in mistakes] == list(MISTAKES)
    for name, line, problem in mistakes:
        assert lines[line - 1] == "@" + MISTAKES[name][0]
        assert MISTAKES[name][1] in problem


def test_a_mistake_in_the_decorator_is_an_error_of_that_subject_alone(program):
    outcome = program.check(SOURCE, cases=10)
    assert outcome.status == 4
    assert outcome.faults() == {"before": "pass", "after": "pass"} | dict.fromkeys(
        MISTAKES, "error"
    )
    for name, (_, advice) in MISTAKES.items():
        assert advice in outcome[name]["reason"]


@pytest.mark.parametrize(
    "mistake",
    [
        "subject('klip', name='bad')(spread)",
        "subject('clip', name='bad')(spread)",
        "subject(inputs=X, name='bad', dtypes=['int8'])(spread)",
        "subject(inputs=X, name='bad', dims={'e': [2]})(spread)",
        "for _ in 'ab': subject(inputs=X, name='bad')(lambda x: spread(x))",
    ],
    ids=["family", "signature", "dtype", "dim", "one name twice"],
)
def test_a_mistake_that_the_engine_finds_stops_no_other_subject(program, mistake):
    outcome = program.check(f"{mistake}\nsubject(inputs=X, name='good')(spread)", cases=10)
    assert outcome.status == 4
    assert outcome.report, "nothing has run"
    assert outcome["good"]["verdict"] == "pass"
    assert "error" in verdicts(outcome)
