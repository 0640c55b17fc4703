"""Options of generate and logits that cannot work, or will not do what they seem to."""

import re
import resource

import pytest

from harness import TINY, refuse, succeed
from models import write_model
from reports import report_of

pytestmark = pytest.mark.tier("quick")

JOB = ["generate", "--model", TINY, "--seed", 1, "-n", 2]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--length 253", "--length: this model makes reads of 1 to 252 bases, not 253"),
        ("--length 0", "1 to 252 bases, not 0"),
        ("--length -5", "1 to 252 bases, not -5"),
        ("--length 1e30", "1 to 252 bases"),
        ("--length normal:300,5", "1 to 252 bases, not 300"),
        ("--length normal:167", "expected normal:MEAN,DEVIATION"),
        ("--length normal:167,-1", "expected normal:MEAN,DEVIATION"),
        ("--length normal:nan,1", "expected normal:MEAN,DEVIATION"),
        ("--length 16.5", "expected a whole number, normal:MEAN,DEVIATION, plasma or a file"),
        ("--length nan", "not 'nan'"),
        ("--gc nan", "uniform:LOW,HIGH with numbers from 0 to 1, or 'none', not 'nan'"),
        ("--gc normal:42,5", "--gc: expected X, normal:MEAN,DEVIATION or"),
        ("--gc uniform:0.6,0.4", "not 'uniform:0.6,0.4'"),
        ("--gc 42", "from 0 to 1"),
        ("--gc 0,42", "not '0,42'"),
        ("--ff NaN", "--ff: expected a number"),
        ("--temperature nan", "--temperature: expected a number"),
        ("--temperature inf", "--temperature: expected a number"),
        ("--temperature -1", "--temperature: expected a number"),
        ("--top-p nan", "--top-p: expected a number"),
        ("--top-p 1.01", "--top-p: expected a number"),
        ("--quality 94", "a whole number from 0 to 93"),
        ("--batch 0", "or 'auto', not '0'"),
        ("--speculate 16", "--speculate: expected a whole number from 0 to 15 or 'auto'"),
        ("--seed -1", "--seed: expected a whole number from 0 to 9223372036854775807"),
        ("--seed 9223372036854775808", "--seed: expected a whole number"),
        ("-n 1.000", "-n: expected a whole number"),
        ("--cache-precision int4", "--cache-precision: expected"),
        ("--expand lineer", "'lineer' is not a composite op; did you mean 'linear'?"),
    ],
)
def test_a_bad_option_gives_one_message_and_no_file(arguments, words):
    refuse(2, words, "generate", "-o", "a.fastq", *arguments.split())


@pytest.mark.parametrize(
    ("tokens", "words"),
    [
        ("4,64", "item 2 is '64'; expected a token from 0 to 63"),
        ("4,,1", "item 2 is ''"),
        ("4,1,", "item 3 is ''"),
        ("-1", "item 1 is '-1'"),
        ("1.5", "item 1 is '1.5'"),
        (",".join("1" * 257), "at most 256 tokens"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_tokens_are_named(tokens, words):
    refuse(2, words, "logits", "--tokens", tokens)


def test_the_longest_length_comes_from_the_model():
    assert len(succeed(*JOB, "--length", 252).stdout.splitlines()[1]) == 252
    short = write_model(max_seq_len=100)
    refuse(2, "1 to 96 bases, not 97", *JOB, "--model", short, "--length", 97)
    refuse(2, "plasma has reads of up to 220 bases", *JOB, "--model", short)
    refuse(2, "1 to 252 bases, not 253", "logits", "--length", 253)


def test_ff_is_warned_about_only_when_it_is_given_and_inert():
    warning = "rt: warning: --ff with one fixed length does nothing in the published weights"
    assert succeed(*JOB, "--length", 9, "--ff", 0.2, "--quiet").stderr.startswith(warning)
    assert succeed(*JOB, "--length", 9).stderr == ""
    assert succeed(*JOB, "--ff", 0.2).stderr == ""


def test_a_batch_too_large_for_memory_says_what_would_fit():
    refuse(1, "--batch: a batch of 4000000 needs", "generate", "-n", 10**7, "--batch", 4 * 10**6)
    job = [*JOB, "-n", 60, "--length", 10, "--memory-limit", "1MB"]
    with pytest.raises(AssertionError, match=r"use \d+ or less, or auto") as failure:
        succeed(*job, "--batch", 60)
    most = int(re.search(r"use (\d+) or less", str(failure.value))[1])
    refuse(1, f"a batch of {most + 1} needs", *job, "--batch", most + 1, "-o", "a.fq")
    assert succeed(*job, "--batch", most).stdout == succeed(*job).stdout
    refuse(1, "even one read needs", *JOB, "--memory-limit", "800kB")
    refuse(1, "the weights would take", *JOB, "--memory-limit", "100kB")


@pytest.mark.tier(sanitized="never", reason="ASan needs terabytes of address space")
def test_a_limit_on_the_process_counts_as_memory_too():
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))

    refuse(1, "a batch of 9000 needs", *JOB, "-n", 9000, "--batch", 9000, preexec_fn=limit)
    expanded = ["--expand", "linear", "--threads", 8]
    refuse(1, "OpenBLAS needs", *JOB, *expanded, preexec_fn=limit)


def test_an_automatic_batch_fits_the_memory_and_makes_even_rounds():
    def batch(*arguments):
        job = ["generate", "--model", TINY, "--length", 2, "--batch", "auto"]
        return report_of(*job, "--threads", 2, *arguments)["batch"]

    assert batch("-n", 200) == 100
    assert 1 < batch("-n", 200, "--memory-limit", "1MB") < 50
