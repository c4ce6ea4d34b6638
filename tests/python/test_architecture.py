"""Holds the source to the table of folders in docs/architecture.md."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TREES = ["harness", "properties", "reference", "distributed", "fuzz", "cli", "python/native"]
PUBLIC = "include"
SOURCES = [
    each for tree in TREES for each in (ROOT / tree).rglob("*") if each.suffix in (".h", ".cpp")
]


def table():
    """For each folder, in the page's order, those that it may use directly."""
    page = (ROOT / "docs/architecture.md").read_text()
    rows = re.findall(r"^\| `([\w/]+)/` \|[^|]+\|([^|]*)\|$", page, re.M)
    return {name.removeprefix("harness/"): re.findall(r"`([\w/]+)`", uses) for name, uses in rows}


def reach(folder, uses):
    return {folder}.union(*(reach(each, uses) for each in uses[folder]))


def folder_of(path, uses):
    name = str(path).removeprefix("harness/")
    return max((each for each in uses if name.startswith(each + "/")), key=len, default=None)


def test_a_folder_uses_only_those_above_it_so_there_is_no_cycle():
    uses = table()
    order = list(uses)
    assert len(order) > 20
    for index, folder in enumerate(order):
        assert set(uses[folder]) <= set(order[:index]), folder


def test_each_file_lies_in_a_folder_of_the_table_and_includes_only_what_that_may_use():
    uses = table()
    forbidden = []
    for source in SOURCES:
        own = folder_of(source.relative_to(ROOT), uses)
        assert own is not None, f"{source} lies in no folder of the table"
        for name in re.findall(r'#include "(\S+\.h)"', source.read_text()):
            other = PUBLIC if name.startswith("rankcheck/") else folder_of(name, uses)
            if other not in reach(own, uses):
                forbidden.append(f"{source.relative_to(ROOT)} includes {name}")
    assert forbidden == []


def test_the_engine_names_no_family():
    families = re.findall(
        r'register_family\(\{\s*\.name = "(\w+)"',
        "".join(each.read_text() for each in (ROOT / "reference").glob("*.cpp")),
    )
    families.remove("gather")  # It is a collective's name too.
    assert len(families) >= 6
    engine = [each for each in SOURCES if each.relative_to(ROOT).parts[0] in ("harness", "fuzz")]
    name = re.compile(rf"^(?!//).*\b({'|'.join(families)})\b", re.I | re.M)
    assert [str(each) for each in engine if name.search(each.read_text())] == []


def test_private_names_of_pytorch_are_used_only_in_files_that_say_so():
    private = re.compile(r"\b(torch|dist)(\.\w+)*\._[A-Za-z]")
    files = [*(ROOT / "python").rglob("*.py"), *(ROOT / "python/native").iterdir()]
    users = {each.name for each in files if private.search(each.read_text())}
    assert all(re.fullmatch(r"_torch_\w+\.py|\w+_private\.py", each) for each in users), users
    assert "_torch_hooks.py" in users
