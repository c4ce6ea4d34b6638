import os
import shutil
from xml.etree import ElementTree

import pytest
from browser import opened

NAME = "../<script>document.title='x'</script> & \"q\" |`\x1b[31m\x00\n::error::"
SHOWN = NAME.replace("\x1b", "\\x1b").replace("\x00", "\\x00")
ODD = f"""
    @subject(inputs=X, name={NAME!r})
    def odd(x):
        assert dist.get_world_size() == 1, {NAME!r} + "]]>\\ufffe\\udc80"
        return x.sum()
"""
FAULTS = [
    "faulty/spliced_without_factor",
    "faulty/no_rank_offset",
    "faulty/blocking_sends_in_a_cycle",
]


def test_odd_text_stays_text_in_xml_markdown_and_file_names(program, monkeypatch):
    summary = program.folder / "summary.md"
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    path = program.write(ODD)
    flags = ["--junit", "junit.xml", "--github", "--out", "deep/out"]
    outcome = program("check", path, "clip/local", "--cases", 10, *flags)
    assert outcome.faults() == {NAME: "completes exception", "clip/local": "pass"}
    (suite,) = ElementTree.parse(program.folder / "junit.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    odd, passing = suite.iter("testcase")
    assert (odd.get("name"), len(passing)) == (SHOWN, 0)
    assert "</script> &" in odd.find("failure").text
    assert os.listdir(program.folder / "deep") == ["out"]
    assert [each.parent.parent.name for each in program.folder.glob("deep/**/*.json")] == ["out"]
    for line in summary.read_text().splitlines():
        assert line.startswith("    ") or "<" not in line
    assert "\x1b" not in outcome.text
    token = outcome.text.split("::stop-commands::")[1].split()[0]
    (annotation,) = outcome.text.split(f"::{token}::\n")[1].splitlines()
    assert annotation.startswith("::error file=subjects.py,line=")


@pytest.mark.skipif("RANKCHECK_BROWSER" not in os.environ, reason="ci/test provides the browser")
def test_the_page_in_a_browser(program):
    program("mutate", "gather/padded", "--only", "subject:*", "--world-sizes", 1)
    shutil.move(program.folder / "report.json", program.folder / "mutants.json")
    program("fuzz", program.write(ODD), *FAULTS, "--cases", 60)
    shutil.move(program.folder / "report.json", program.folder / "night.json")
    assert program("report", "night.json", "mutants.json", "--html", "page.html").status == 1
    with opened(program.folder / "page.html") as run:

        def each(selector, expression="e.textContent.trim()"):
            return run(
                f"return [...document.querySelectorAll('{selector}')].map(e => {expression})"
            )

        assert run("return document.title") == "rankcheck: 5 subjects: 5 failed"
        assert each("script, link, img, [src]") == []
        assert each("#verdicts td:first-child") == [SHOWN, *FAULTS, "gather/padded"]
        assert each("#verdicts a", "!!document.querySelector(e.hash)") == [True] * 4
        assert each("#finding-1-0 .differs") == ["0.06724"] * 2
        colours = each("#finding-2-0 .heat td", "getComputedStyle(e).backgroundColor")
        assert len(set(colours)) > 2
        assert all("send(" in call for call in each(".timeline .stuck"))
        assert len(each(".timeline .stuck")) == 2
        assert len(each("#coverage tr")) == 5
        assert each("#progress polyline", "e.getTotalLength() > 0") == [True] * 8
        assert "all_are_alone" in each(".matrix td:first-child")
        assert len(each(".survivors tr")) == 4
        assert run("return document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("content", ["{", "[]", '{"format": 1}', '{"format": 2, "subjects": []}'])
def test_a_bad_report_is_refused_by_name(program, content):
    (program.folder / "bad.json").write_text(content)
    outcome = program("report", "bad.json")
    assert outcome.status == 4
    assert "cannot read the report bad.json" in outcome.text
