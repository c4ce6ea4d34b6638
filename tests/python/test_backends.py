def test_every_collective_conforms(program):
    outcome = program(
        "check", program.root / "tests/python/subjects/conformance.py", "--cases", 60, "--strict"
    )
    assert outcome.status == 0
    assert all(
        each["coverage"]["world_sizes"] == [1, 2, 3, 4, 7] for each in outcome.report["subjects"]
    )
