"""A mistake gets advice in the user's terms, and a report says what it is about."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from runs import exactly, read_json, write_files, write_subjects

PARSERS_WORDS = ["json.exception", "parse_error", "type must be", "harness itself"]
DAMAGE = {
    "cut short": lambda report: json.dumps(report)[:200],
    "another tool's": lambda _: '{"name": "app", "version": "1.0.0"}',
    "a case file": lambda report: json.dumps(report["subjects"][0]["findings"][0]["case"]),
    "text for a list": lambda report: json.dumps(report | {"subjects": "none"}),
    "a number for a name": lambda report: with_subject(report, name=7),
    "an unknown verdict": lambda report: with_subject(report, verdict="fine"),
    "a number for a warning": lambda report: with_subject(report, warnings=[7]),
    "a finding without fields": lambda report: with_subject(report, findings=[{"case": 1}]),
}


def with_subject(report, **fields):
    return json.dumps(report | {"subjects": [report["subjects"][0] | fields]})


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_foreign_or_damaged_report_is_refused_in_plain_words(program, damage):
    exactly(program, "check", "faulty/no_rank_offset", "--cases", 5, "--seed", 1, "--json", "good")
    write_files(program, {"bad.json": DAMAGE[damage](read_json(program, "good"))})
    status, text = exactly(program, "report", "bad.json", "--html", "page", "--junit", "junit")
    assert status == 4
    assert "bad.json" in text
    assert [each for each in PARSERS_WORDS if each in text] == []


def test_a_number_with_a_leading_zero_is_decimal(program):
    outcome = program("check", "gather/padded", "--cases", "010", seed="010")
    assert (outcome["gather/padded"]["cases"], outcome.report["seed"]) == (10, 10)


@pytest.mark.parametrize(
    ("typed", "value", "meant"),
    [("--world-size", "2", "--world-sizes"), ("--dtype", "float32", "--dtypes")],
)
def test_a_flag_that_is_nearly_right_gets_a_suggestion(program, typed, value, meant):
    status, text = exactly(program, "check", "gather/padded", typed, value)
    assert status == 4
    assert meant in text


@pytest.mark.parametrize("command", ["list", "replay"])
def test_help_omits_a_flag_that_does_nothing_but_it_is_still_accepted(program, command):
    status, text = exactly(program, command, "--help")
    assert status == 0
    assert "--json" in text
    assert "--cases" not in text
    case = [program.root / "corpus/gather", "--target"] if command == "replay" else []
    assert exactly(program, command, *case, "gather/padded", "--cases", 5)[0] == 0


def test_subjects_of_one_name_in_two_files_are_told_apart(program):
    names = ["first.py", "second.py"]
    for name in names:
        program.write("subject(inputs=X)(spread)", name)
    outcome = program("check", *names, "--cases", 5, "--junit", "junit.xml")
    assert [Path(each.get("target", "")).name for each in outcome.report["subjects"]] == names
    tests = ElementTree.parse(program.folder / "junit.xml").iter("testcase")
    assert len({(each.get("classname"), each.get("name")) for each in tests}) == 2
    assert all(name in outcome.text for name in names)


def test_the_paths_in_a_stryker_report_are_relative(program):
    source = "subject(inputs=X, world_sizes=[2])(spread)"
    path = write_subjects(program, "losses/spread.py", source)
    program("mutate", path, "--only", "*logsumexp*:negate", "--cases", 5, "--stryker", "s.json")
    assert list(read_json(program, "s.json")["files"]) == ["losses/spread.py"]
