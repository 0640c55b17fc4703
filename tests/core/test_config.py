"""The command line and the INI file."""

import gzip
from pathlib import Path

import pytest

from harness import ROOT, TINY, reads, refuse, succeed

pytestmark = pytest.mark.tier("quick")

CLEAN = f"[model]\npath = {TINY}\n[generate]\ncount = 2\nlength = 9\nseed = 4\ntop_p = 0.9\n"
FLAGS = ["--model", TINY, "-n", 2, "--length", 9, "--seed", 4, "--top-p", 0.9]


def write(content):
    Path("a.ini").write_bytes(content if isinstance(content, bytes) else content.encode())
    return ["--conf", "a.ini"]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        gzip.compress(CLEAN.encode(), mtime=0),
        CLEAN.replace("\n", "\n  \t"),
        CLEAN.replace("\n", "  # why\n\n; more\n"),
        CLEAN.replace(" = ", ": "),
        CLEAN.replace(" = ", "\u00a0=\u00a0"),
        CLEAN.replace("[generate]", "[ Generate ]").replace("top_p", "Top-P"),
        CLEAN.replace("= 9", '= "9"').replace("= 2", "= 2e0"),
        CLEAN.replace("path = ", "path = " + "/." * 1000),
        CLEAN + "seed = 4\n",
        CLEAN + "[quantum]\ngraphs = on\n[embed]\nlayers = 3\n",
    ],
    ids=range(17),
)
def test_every_way_of_saving_the_file_equals_the_flags(content):
    assert reads(*write(content)) == reads(*FLAGS)


def test_flags_beat_set_which_beats_the_file_in_any_order():
    conf, by_set, flag = write(CLEAN), ["--set", "generate.count=3"], ["-n4"]
    assert len(succeed(*by_set, *conf, "generate").stdout.splitlines()) == 4 * 3
    assert len(reads(*flag, *by_set, *conf)) == 4
    assert len(reads(*conf, "--model", TINY, "--set", "model.path=gone")) == 2


def test_global_options_may_stand_on_either_side_and_take_an_equals_sign():
    assert (
        succeed("--precision=f32", "-q", "generate", *FLAGS).stdout
        == succeed("generate", *FLAGS, "--precision", "f32").stdout
    )


def test_quiet_hides_notes_and_a_flag_can_turn_it_off():
    conf = write("[runtime]\nquiet = yes\n[quantum]\ngraphs = on\n")
    assert succeed("generate", *FLAGS, *conf).stderr == ""
    assert "ignoring [quantum]" in succeed("generate", *FLAGS, *conf, "--quiet=no").stderr


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (
            "# a\r\n[runtime]\r\nprecison = f32\r\n",
            "rt: a.ini:3: unknown key 'precison' in [runtime]; did you mean 'precision'?",
        ),
        ("[generate]\nbatch_size = 2\n", "did you mean 'batch'?"),
        ("[logits]\nzebra = 2\n", "a.ini:2: unknown key 'zebra' in [logits]\n"),
        ("[cpu]\nthreads = 2\n", "unknown key 'threads' in [cpu]; it belongs in [runtime]"),
        ("[runtme]\nthreads = 2\n", "unknown section [runtme]; did you mean [runtime]?"),
        (
            "[cpu]\nisa = sse\n",
            "a.ini:2: isa: expected 'auto', 'amx', 'avx512', 'avx512vnni', 'avx512bw', 'avxvnni', ",
        ),
        ("[generate]\nff = nan\n", "a.ini:2: ff: expected a number from 0 to 1 or 'none'"),
        ("[generate]\nallow_short = maybe\n", "expected true or false, not 'maybe'"),
        ("[runtime]\nmemory_limit = lots\n", "expected a size such as"),
        ("[model]\npath =\n", "a.ini:2: path: the value is empty"),
        ('[generate]\noutput = "run #1.fq"\n', "a.ini:2: output: the quote is not closed"),
        ("threads = 2\n", "a.ini:1: threads: put the key under a section"),
        ("[runtime]\nthreads\n", "a.ini:2: expected '[section]', 'key = value'"),
        ("[runtime\nthreads = 2\n", "a.ini:1: expected '[section]'"),
        (
            "[runtime]\nthreads = 1\nthreads = 2\n",
            "a.ini:3: threads: line 2 gives this key another",
        ),
        ("[runtime]\n" + "x" * 9000, "a.ini:2: the line is over 8000 bytes"),
        ("[x]\n" + "".join(f"k{i} = 1\n" for i in range(5000)), "more than 4096 keys"),
        (b"\x7fELF\0\0", "a.ini:1: a zero byte"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_fault_in_the_file_is_named_with_its_line(content, words):
    refuse(2, words, *write(content), "generate", "-o", "a.fastq")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "no command"),
        ("genrate", "did you mean 'generate'?"),
        ("plugin", "did you mean 'plugins'?"),
        ("generate --temprature 1", "unknown option '--temprature'; did you mean '--temperature'?"),
        ("generate --thread 1", "did you mean '--threads'?"),
        ("generate -z", "unknown option '-z'; see 'rt generate --help'"),
        ("generate --json", "unknown option '--json'"),
        ("-n 5 generate", "a command's own options go after the command"),
        ("generate extra", "unexpected argument 'extra'"),
        ("generate --seed", "--seed needs a value"),
        ("generate -o --seed 1", "-o needs a value"),
        ("generate -o --quiet a.fastq", "-o needs a value"),
        ("generate --threads 0", "--threads: expected a whole number from 1 to 1024 or 'auto'"),
        ("generate --set threads=2", "--set: expected SECTION.KEY=VALUE"),
        ("generate --set runtime.thread=2", "--set runtime.thread: unknown key 'thread'"),
        ("generate --conf gone.ini", "gone.ini: cannot open"),
        ("generate --conf .", "Is a directory"),
    ],
)
def test_bad_usage_is_explained(line, words):
    refuse(2, words, *line.split())


def test_a_known_key_in_a_stray_section_is_warned_about_even_when_quiet():
    done = succeed("generate", *FLAGS, "-q", "--set", "sampling.temperature=0")
    assert "warning: --set sampling.temperature: ignored" in done.stderr
    assert "[generate] has such a key" in done.stderr


def test_the_version():
    assert succeed("--version").stdout.startswith("rt 0.")


def test_the_shipped_config_works():
    assert len(reads("--conf", ROOT / "conf/cpu.ini", *FLAGS)) == 2
