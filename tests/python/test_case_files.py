import json
import shutil

import pytest

FAULT = "faulty/spliced_with_local_loss"
BY_HAND = {"format": 1, "rows": [3, 3, 3], "dims": {"d": 9}, "dtype": "float64", "subject": FAULT}


def save(program, content, name="case.json"):
    path = program.folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path


def test_files_of_format_1_still_open_and_fail_as_they_did(program):
    outcome = program("replay", program.root / "tests/cases/format-1")
    assert outcome.status == 1
    planted = {
        each["name"]: each["planted"] for each in program("list", "faulty").report["subjects"]
    }
    assert len(outcome.faults()) == len(list(program.root.glob("tests/cases/format-1/*.json")))
    for name, fault in outcome.faults().items():
        assert fault == f"{planted[name]['property']} {planted[name]['cause']}"


def test_shrink_saves_a_smaller_case_and_leaves_the_file(program):
    path = save(program, BY_HAND)
    finding = program("shrink", path).finding(FAULT)
    assert (finding["cause"], finding["case"]["rows"], finding["case"]["dims"]) == (
        "cut",
        [1, 1],
        {"d": 2},
    )
    assert json.loads(path.read_text()) == BY_HAND
    assert program("replay", finding["case_file"]).finding(FAULT)["cause"] == "cut"
    elsewhere = program("replay", finding["case_file"], "--target", "clip/local")
    assert elsewhere.faults() == {"clip/local": "pass"}


def test_a_case_beyond_the_default_ranges_shrinks_too(program):
    path = save(program, BY_HAND | {"rows": [45] * 11, "dims": {"d": 200}})
    assert program("shrink", path).finding(FAULT)["case"]["rows"] == [1, 1]


def test_saved_failures_run_first_on_the_next_check(program):
    name = "faulty/channels_past_64_skipped"
    assert program("check", name, "--cases", 1).status == 0
    assert program("check", name).status == 1
    again = program("check", name, "--cases", 1)
    assert (again.status, again[name]["replayed"]) == (1, 1)


def test_a_saved_case_follows_its_project_when_that_moves(program):
    (program.folder / "before").mkdir()
    path = program.write(
        "subject('gather', name='../<a> \"b\" \\x1b')(lambda x: x)", "before/subjects.py"
    )
    outcome = program("check", path, "--out", "before/out")
    assert "\x1b" not in outcome.text
    shutil.move(program.folder / "before", program.folder / "after")
    assert program("replay", "after/out").faults() == outcome.faults()


def test_a_file_edited_by_hand_replays_the_same(program):
    edited = dict(reversed(BY_HAND.items())) | {"dtype": "FP64", "rows": [3.0, 3, 3]}
    text = b"\xef\xbb\xbf" + json.dumps(edited, indent="\t").replace("\n", "\r\n").encode()
    assert program("replay", save(program, text)).finding(FAULT) == program(
        "replay", save(program, BY_HAND)
    ).finding(FAULT)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (json.dumps(BY_HAND).encode()[:30], "not valid JSON"),
        (b"[" * 100_000, "nests deeper"),
        (b'{"format": 1, "format": 1}', "given twice"),
        (BY_HAND | {"format": 99}, "upgrade"),
        (BY_HAND | {"rows": [1] * 2000}, "at most 1024"),
        (BY_HAND | {"dims": {"d": 2**26}}, "past the limit"),
        (BY_HAND | {"dims": {"width": 2}}, "the subject's are [d]"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name_and_the_rest_of_its_folder_runs(program, content, reason):
    save(program, content, "cases/bad.json")
    save(program, BY_HAND, "cases/good.json")
    outcome = program("replay", "cases")
    assert outcome.status == 4
    assert "bad.json" in outcome.text
    assert reason in outcome.text
    assert outcome.faults() == {FAULT: "gradient cut"}
