"""Shell completion: what rt offers, and what the Tab key then does in each real shell."""

import os
import pty
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, PROGRAM, output_of, refuse, succeed
from help_pages import flags_of


def answer(line):
    """The kind of paths, and the offers"""
    head, *rows = output_of(PROGRAM, "completion", "answer", input=line).splitlines()
    return head.split("\t")[0], {row.split("\t")[0] for row in rows}


@pytest.mark.parametrize(
    ("line", "kind", "words"),
    [
        ("rt p", "words", "plan plugins predict pull"),
        ("rt --threads 2 -q --seed=1 help ro", "words", "rollout"),
        ("rt bench qu", "words", "quality"),
        ("rt bench quality e", "words", "embed"),
        ("rt bench quality embed --tok", "words", "--token-file --tokens"),
        ("rt bench compare old ", "files", ""),
        ("rt bench compare old new g", "words", "generate"),
        ("rt bench compare old new fold --pa", "words", "--pairs"),
        ("rt generate --top", "words", "--top-p --top-k"),
        ("rt embed --top", "words", ""),
        ("rt generate --precision ", "words", "f32 bf16 int8 int4"),
        ("rt generate --format=fa", "words", "fasta fastq"),
        ("rt generate --length ", "files", "data normal: plasma"),
        ("rt generate -n ", "words", ""),
        ("rt generate --strict -o ", "files", ""),
        ("rt score --scoring-strategy ", "words", "masked masked-each pseudo-likelihood wild-type"),
        ("rt score --method l", "words", "likelihood"),
        ("rt score --cache ", "folders", ""),
        ("rt embed ", "files", ""),
        ("rt embed --include mean,p", "words", "per_tok"),
        ("rt embed --include mean bos c", "files", "contacts"),
        ("rt embed --include mean in.fasta c", "words", ""),
        ("rt merge a b ", "files", ""),
        ("rt --backend vulkan,cp", "words", "cpu"),
        ("rt bench embed --backends vulkan,cp", "words", "cpu"),
        ("rt check-backend cp", "files", "cpu"),
        ("rt --set cp", "words", "cpu."),
        ("rt --set generate.top_", "words", "generate.top_p= generate.top_k="),
        ("rt --set cpu.isa=a", "words", "amx auto avx2 avx512 avx512bw avx512vnni avxvnni"),
        ("rt --conf missing.ini --set nonsense fo", "words", "fold"),
        ("rt --model 'a b' \\\n  \"gen", "words", "generate"),
        ("rt mo", "words", "models"),
        ("rt help b", "words", "backends bench"),
        ("rt help fold ", "words", "betarho esmfold rhofold"),
        ("rt completion ", "words", "bash zsh fish"),
        ("rt nonsense g", "words", ""),
        ("", "words", ""),
    ],
)
def test_what_is_offered(line, kind, words):
    assert answer(line) == (kind, set(words.split()))


def test_every_flag_of_the_help_is_offered():
    for name in ["score", "train", "check-backend"]:
        assert answer(f"rt {name} -")[1] == flags_of(name) | flags_of("options")


def test_a_plugin_that_the_line_names_brings_its_words():
    folder = BUILD / "tests/example"
    Path("a.ini").write_text(f"[runtime]\nplugin_path = {folder}\n")
    for start in ["--conf a.ini", f"--plugin-path '{folder}'", f"--plugin '{folder}/example.so'"]:
        assert answer(f"rt {start} --backend ex")[1] == {"example"}
    assert answer("rt --backend ex")[1] == set()


def test_any_line_gets_an_answer():
    pieces = ["-", "--", "=", ".", ",", "'", '"', "\\", "\n", "é", "a" * 300, "--set", "--include"]
    pieces += ["embed", "bench", "cpu.isa", "-n", *" " * 8]
    draws = random.Random(1)
    for _ in range(40):
        line = "rt " + "".join(draws.choices(pieces, k=draws.randint(1, 12)))
        assert answer(line)[0] in {"words", "folders", "files"}


def test_bad_usage_gets_one_clear_line():
    refuse(2, "completion needs a shell", "completion")
    refuse(2, "take bash, zsh or fish", "completion", "tcsh")
    refuse(2, "too long", "completion", "answer", input="a " * 40000)


# What is typed before Tab, and the words that the line has once a Z is typed after it
TYPED = {
    "rt gen": "rt|generate|Z",
    "rt generate --allow": "rt|generate|--allow-short|Z",
    "rt generate --precision=b": "rt|generate|--precision=bf16|Z",
    "rt generate --gc u": "rt|generate|--gc|uniform:Z",
    "rt embed --include mean,p": "rt|embed|--include|mean,per_tok|Z",
    "rt --set cpu.i": "rt|--set|cpu.isa=Z",
    "rt --set cpu.isa=p": "rt|--set|cpu.isa=portable|Z",
    "rt embed my": "rt|embed|my proteins.fasta|Z",
    "rt embed my\\ p": "rt|embed|my proteins.fasta|Z",
    "rt embed 'my p": "rt|embed|my proteins.fasta|Z",
    "rt embed --input=store/i": "rt|embed|--input=store/in.fasta|Z",
    "rt score --cache sto": "rt|score|--cache|store/Z",
    "rt generate --seed sto": "rt|generate|--seed|stoZ",
}
SHELLS = {
    "bash": (["--norc"], ". /usr/share/bash-completion/bash_completion"),
    "zsh": (
        ["--no-rcs"],
        "bindkey -e; fpath+=($XDG_DATA_DIRS/zsh/site-functions); autoload compinit; compinit -uD",
    ),
    "fish": (["--private"], "set fish_autosuggestion_enabled 0"),
}


def read_until(terminal, mark):
    seen = b""
    while mark not in seen:
        seen += os.read(terminal, 4096)


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_in_a_shell_that_finds_the_installed_script(prefix, shell):
    (script,) = (prefix / "share").glob({"zsh": "zsh/site*/_rt"}.get(shell, f"{shell}*/*/rt*"))
    assert script.read_text() == succeed("completion", shell).stdout
    # With this folder there, fish does not start to read every man page.
    for folder in ["store", "home/.local/share/fish/generated_completions"]:
        Path(folder).mkdir(parents=True)
    for name in ["my proteins.fasta", "store/in.fasta", "stop.txt"]:
        Path(name).touch()
    Path("home/record").write_text('#!/bin/sh\nIFS="|"; echo "$*" >>lines; echo RECORDED\n')
    Path("home/record").chmod(0o755)
    environment = {
        "HOME": Path("home").resolve(),
        "PATH": f"{prefix}/bin:{Path('home').resolve()}:{os.defpath}",
        "XDG_DATA_DIRS": prefix / "share",
        "TERM": "xterm",
    }
    options, start = SHELLS[shell]
    terminal, inner = pty.openpty()
    # If a line never ends, the time-out closes the terminal, and the read fails.
    words = ["timeout", "-sKILL", "300", "setsid", "--ctty", shutil.which(shell), *options, "-i"]
    with subprocess.Popen(words, env=environment, stdin=inner, stdout=inner, stderr=inner):
        os.close(inner)
        try:
            for keys in [f"{start}; record", *(f"{each}\tZ\x01record " for each in TYPED)]:
                os.write(terminal, f"{keys}\n".encode())
                read_until(terminal, b"RECORDED")
        finally:
            os.close(terminal)
    assert dict(zip(TYPED, Path("lines").read_text().splitlines()[1:], strict=True)) == TYPED
