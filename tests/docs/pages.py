"""Reads the manual: its pages, their code blocks, and the prose between."""

import re
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^( *)```(.*)\n((?:.*\n)*?)\1```$", re.MULTILINE)
MARKS = ["Slow", "Needs a GPU", "Needs a download", "Runs tests"]


@dataclass
class Block:
    place: str
    language: str
    text: str

    @property
    def comment(self):
        """Its first line, if that is one"""
        found = re.match(r"(?:#|/\*) (.*?)(?: \*/)?\n", self.text)
        return found[1] if found else ""

    @property
    def name(self):
        return self.comment if re.fullmatch(r"[\w-]+\.\w+", self.comment) else None

    @property
    def mark(self):
        return next((each for each in MARKS if re.match(rf"{each}($|[,:.])", self.comment)), None)


def blocks_of(page: Path):
    text = page.read_text()
    return [
        Block(
            f"{page.name}:{text.count(chr(10), 0, found.start()) + 1}",
            found[2],
            re.sub(rf"^{found[1]}", "", found[3], flags=re.MULTILINE),
        )
        for found in FENCE.finditer(text)
    ]


def prose_of(page: Path):
    return FENCE.sub("", page.read_text())
