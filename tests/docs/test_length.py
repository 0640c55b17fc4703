"""The manual stays short enough to read."""

import pytest
from pages import PAGES

from harness import ROOT

pytestmark = pytest.mark.tier("quick", sanitized="never", reason="it runs no C")


def test_the_readme_and_docs_have_under_35000_words():
    """As `wc -w` counts them, with tables, code and the man page"""
    pages = [*PAGES, ROOT / "docs/rt.1"]
    words = {str(page.relative_to(ROOT)): len(page.read_text().split()) for page in pages}
    assert sum(words.values()) < 35_000, words
