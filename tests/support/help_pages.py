"""Reads rt's help."""

import functools
import re

from harness import succeed


@functools.cache
def help_of(words=""):
    return succeed("help", *words.split()).stdout


def names_under(heading, text):
    """The names in the first column of the paragraphs that follow such a heading."""
    rows = "".join(re.findall(rf"^{heading}:\n((?:  .*\n)+)", text, re.MULTILINE))
    return re.findall(r"^  ([a-z-]+(?: [a-z]+)?)  ", rows, re.MULTILINE)


def commands():
    found = names_under(r"[A-Z][a-z ]+", help_of())
    found += [name for each in found for name in names_under("Related commands", help_of(each))]
    assert {"generate", "models", "bench quality", "check-backend"} <= set(found)
    return found


def families_of(command):
    return names_under("What .* family", help_of(command))


def flags_in(text):
    return re.findall(r"^  (?:\S+, )?(--[\w-]+)", text, re.MULTILINE)


def flags_of(command):
    """With any family."""
    pages = [command, *(f"{command} {family}" for family in families_of(command))]
    return {flag for page in pages for flag in flags_in(help_of(page))}
