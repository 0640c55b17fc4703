"""The manual's links lead somewhere, and it misses no page, command or option."""

import re

import pytest
from pages import PAGES, prose_of

from harness import ROOT
from help_pages import commands, flags_of, help_of

pytestmark = pytest.mark.tier("quick")

DOCS = ROOT / "docs"
LINK = re.compile(r"\]\(([^)\s]+)\)")
FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def anchors_of(page):
    """As GitHub names them"""
    found = []
    for heading in re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE):
        found.append(re.sub(r"[^\w -]", "", LINK.sub("", heading).lower()).replace(" ", "-"))
    return {
        name + (f"-{n}" if (n := found[:at].count(name)) else "") for at, name in enumerate(found)
    }


@each_page
def test_links_lead_to_files_and_headings(page):
    broken = []
    for link in LINK.findall(prose_of(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if "://" not in link and not (
            target.exists() and (not anchor or anchor in anchors_of(target))
        ):
            broken.append(link)
    assert broken == []


@each_page
def test_no_example_hides_outside_a_fence(page):
    assert re.findall(r"(?:\n\n(?:    |\t)|```|~~~).*", prose_of(page)) == []


def test_the_readme_leads_to_every_page():
    linked = {link.partition("#")[0] for link in LINK.findall(prose_of(PAGES[0]))}
    assert {str(page.relative_to(ROOT)) for page in PAGES[1:]} - linked == set()


def test_the_pages_that_the_sources_name_are_there():
    folders = ["bench", "cli", "cmake", "conf", "core", "models", "plugins", "python", "scripts"]
    folders += ["tests", "tools"]
    files = [path for name in folders for path in (ROOT / name).rglob("*") if path.is_file()]
    named = {
        (found.decode(), path.name)
        for path in files
        for found in re.findall(rb"docs/[\w/-]+\.md", path.read_bytes())
        if path.suffix != ".pyc"
    }
    assert named
    assert [each for each in named if not (ROOT / each[0]).exists()] == []


def quoted_flags(text):
    return set(FLAG.findall(" ".join(re.findall(r"`([^`\n]+)`", text))))


def pages_linked_from(text):
    """Each page, and the parts that it links to, as score.md does to score-proteins.md."""
    names = {link.partition("#")[0] or "cli.md" for link in LINK.findall(text)}
    parts = {
        part
        for name in names
        for part in re.findall(rf"\]\(({name[:-3]}-[\w-]+\.md)", prose_of(DOCS / name))
    }
    return [DOCS / name for name in names | parts]


def test_each_command_has_a_row_that_leads_to_all_its_options():
    text = prose_of(DOCS / "cli.md")
    general = quoted_flags(text.partition("## Global options")[2].partition("## Output")[0])
    missing = {"": flags_of("options") - general}
    for command in commands():
        row = re.search(rf"^\| [^|]*`{command}`[^|]*\|(.*)", text, re.MULTILINE)
        assert row, f"cli.md has no row for {command}"
        page = "".join(map(prose_of, pages_linked_from(row[1])))
        missing[command] = flags_of(command) - general - quoted_flags(page)
    assert {command: flags for command, flags in missing.items() if flags} == {}


def test_the_man_page_has_each_command_with_just_its_options():
    page = (DOCS / "rt.1").read_text().replace("\\-", "-").replace("\\%", "")
    sections = dict(re.findall(r"^\.SH (.*)\n((?:(?!\.SH).*\n)*)", page, re.MULTILINE))
    assert set(FLAG.findall(sections["OPTIONS"])) == flags_of("options")
    of_long_jobs = set(FLAG.findall(sections["LONG JOBS"]))
    entries = re.findall(
        r'^\.BI? "?([a-z][a-z -]*[a-z])(.*\n(?:(?!\.TP).*\n)*)', sections["COMMANDS"], re.MULTILINE
    )
    assert {name: set(FLAG.findall(text)) - of_long_jobs for name, text in entries} == {
        command: flags_of(command) - of_long_jobs for command in commands()
    }


def test_every_backend_setting_is_explained():
    text = prose_of(DOCS / "config.md")
    settings = re.findall(r"^  (\w+)\.(\w+)=", help_of("backends"), re.MULTILINE)
    assert settings
    for section, key in settings:
        assert re.search(rf"^\| `\[{section}\]`.*`{key}`", text, re.MULTILINE), (section, key)
