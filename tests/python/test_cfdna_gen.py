"""The classes with cfDNA-Gen's call signatures."""

import gzip
import inspect
from pathlib import Path

import numpy as np
import pytest

from harness import GOLDENS, TINY, chi_square_passes, logits, reads, succeed
from models import write_constant_model
from package import cfdna_gen, in_process, rt

pytestmark = in_process
JOB = ["--model", TINY, "--allow-short", "--seed", 1]
EOS, PAD = 5, 6


@pytest.fixture(scope="module")
def generator():
    return cfdna_gen.CfDNAGenerator.from_pretrained(str(TINY), "cpu", threads=1)


def decoder_of(model):
    return cfdna_gen.CfDNACausalLM.from_pretrained(model, device="cpu", threads=1)


def constant_model(probabilities):
    return write_constant_model([np.log(probabilities.get(token, 1e-30)) for token in range(64)])


def test_the_arguments_have_the_original_s_order_and_defaults(generator):
    def arguments(method):
        found = inspect.signature(method).parameters.values()
        return [(p.name, p.default) for p in found if p.kind == p.POSITIONAL_OR_KEYWORD]

    sampling = [("temperature", 0.95), ("top_p", 0.96)]
    required = [(name, inspect.Parameter.empty) for name in ("n_sequences", "fragment_lengths")]
    rest = [("target_gc", 0.42), ("target_ff", 0.10), *sampling, ("batch_size", 128)]
    for method in (generator.generate, generator.generate_with_metadata):
        assert arguments(method) == [*required, *rest, ("show_progress", False)]
    last = [("max_length", 200), *sampling, ("enforce_length", True)]
    assert arguments(cfdna_gen.CfDNACausalLM.generate)[5:] == last


def test_lengths_are_one_number_a_list_of_one_or_one_for_each(generator, capsys):
    expected = reads(*JOB, "-n", 3, "--length", 30)
    assert any(expected)
    for lengths in (30, np.int64(30), [30], [30] * 3, np.full(3, 30)):
        found = generator.generate(3, lengths, seed=1)
        assert (type(found), found) == (list, expected)
    for lengths in ([30, 30], [], None, [30, 30, 900]):
        with pytest.raises(ValueError, match="length"):
            generator.generate(3, lengths)
    assert generator.generate(0, []) == []
    assert capsys.readouterr().err == ""
    exact = generator.generate(2, [4, 9], show_progress=True, allow_short=False)
    assert [len(read) for read in exact] == [4, 9]
    assert capsys.readouterr().err.endswith("\r2 of 2 reads\n")


def test_every_argument_reaches_the_model(generator):
    job = [*JOB, "-n", 4, "--length", 40, "--temperature", 0.5, "--top-p", 0.8]
    with pytest.warns(rt.RtWarning, match="does nothing in the published weights"):
        found = generator.generate(4, 40, 0.6, 0.3, 0.5, 0.8, 2, seed=1)
    assert found == reads(*job, "--gc", 0.6, "--ff", 0.3)
    found = generator.generate(4, 40, None, None, 0.5, 0.8, seed=1)
    assert found == reads(*job, "--gc", "none", "--ff", "none")


def test_metadata_is_measured_and_an_empty_read_has_no_gc():
    model = constant_model({0: 0.3, 2: 0.3, EOS: 0.4})
    generator = cfdna_gen.CfDNAGenerator.from_pretrained(model, "cpu", threads=1)
    records = generator.generate_with_metadata(30, 2, target_ff=None, seed=1)
    shares = {"": 0, "A": 0, "G": 1, "AA": 0, "AG": 0.5, "GA": 0.5, "GG": 1}
    assert {"", "AG"} <= {record["sequence"] for record in records}
    for record in records:
        read = record["sequence"]
        measured = {"sequence": read, "length": len(read), "gc_content": shares[read]}
        assert record == measured | {"target_gc": 0.42, "target_ff": None}


def test_fastq_is_the_command_line_s_with_the_path_named_or_by_position(generator):
    def expected(*more):
        return succeed("generate", *JOB, "-n", 3, "--length", 30, *more).stdout

    assert generator.generate_fastq(3, 30, output_path="a.fa.gz", seed=1) == 3
    assert gzip.decompress(Path("a.fa.gz").read_bytes()).decode() == expected()
    generator.generate_fastq(3, [30] * 3, Path("-"), target_gc=0.6, quality_score=20, seed=1)
    generator.generate_fastq(3, 30, 0.6, 0.1, 0.95, 0.96, 128, False, "b", 20, seed=1)
    assert Path("-").read_text() == Path("b").read_text() == expected("--gc=0.6", "--quality=20")
    for arguments in ((), ("c", 0.6)):
        with pytest.raises(TypeError):
            generator.generate_fastq(3, 30, *arguments)


def test_the_token_loop_follows_any_prompt_and_ends_a_row_at_its_length():
    case = GOLDENS[0]
    prompts = [case["tokens"][: case["tokens"].index(4)], [7] * case["tokens"].index(4)]
    ids = decoder_of(TINY).generate(prompts, [3, 2], 0.5, None, max_length=5, temperature=0)
    for row, prompt, length in zip(ids.tolist(), prompts, (3, 2), strict=True):
        conditions = ["--model", TINY, "--length", length, "--gc", 0.5, "--ff", "none"]
        likeliest = logits([*prompt, 4, *row[:length]], *conditions).argmax(axis=1)
        assert row == [*likeliest[len(prompt) : -1], EOS, *[PAD] * (4 - length)]


def test_the_token_loop_keeps_the_token_that_crosses_top_p():
    model = decoder_of(constant_model({0: 0.5, 1: 0.3, 2: 0.15, 3: 0.05}))
    options = {"max_length": 20, "temperature": 2, "top_p": 0.8, "enforce_length": False}
    ids = model.generate([[18, 4]] * 10, 1, seed=1, **options)
    assert ids.shape == (10, 20)
    probabilities = np.sqrt([0.5, 0.3, 0.15, *[0] * 61])
    assert chi_square_passes(np.bincount(ids.ravel(), minlength=64), probabilities)
