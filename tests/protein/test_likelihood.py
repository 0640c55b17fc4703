"""rt score by pseudo-likelihood, for sequences and indels; ensembles; and SaProt's rule."""

import csv
import io
import json
import math
import subprocess
from pathlib import Path

import pytest

import jobs
from backends import on_each_backend, options_for
from harness import DATA, command, refuse, succeed
from proteins import ESM2, ESMC, FOLDER, SHORT, T5, random_protein, sibling_model, write

pytestmark = pytest.mark.tier("quick")

GOLDENS = json.loads((FOLDER / "scores.json").read_text())
LIKELIHOODS = GOLDENS["likelihoods"]
SCORE = ["score", "--precision", "f32"]
JOB = [*SCORE, "--model", ESM2]
ENCODERS = DATA / "encoders-tiny"


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def scores_of(text):
    return [float(row["rt_score"]) if row["rt_score"] else None for row in rows_of(text)]


def mutants(table, *arguments):
    return succeed(*JOB, "--sequence", SHORT, "--mutants", write(table, "in.csv"), *arguments)


def against_wild_type(*sequences):
    return pytest.approx([LIKELIHOODS[each] - LIKELIHOODS[SHORT] for each in sequences], abs=5e-4)


@on_each_backend
def test_each_sequence_gets_transformers_likelihood_and_its_perplexity(backend):
    sequences = list(LIKELIHOODS)[:3]
    done = succeed(*JOB, write(dict(zip("abc", sequences, strict=True))), **options_for(backend))
    assert done.stdout.startswith("id,length,rt_pseudo_perplexity,rt_method,rt_score\na,23,")
    assert scores_of(done.stdout) == pytest.approx([LIKELIHOODS[x] for x in sequences], rel=1e-4)
    assert [float(row["rt_pseudo_perplexity"]) for row in rows_of(done.stdout)] == pytest.approx(
        [math.exp(-LIKELIHOODS[each] / len(each)) for each in sequences], rel=1e-3
    )


def test_whole_sequences_are_in_bf16_by_default_and_mutants_in_f32():
    job = ["score", "--model", ESM2]
    found = succeed(*job, write({"a": SHORT})).stdout
    assert found == succeed(*job, "in.fasta", "--precision", "bf16").stdout
    assert found != succeed(*JOB, "in.fasta").stdout
    assert scores_of(found) == pytest.approx([LIKELIHOODS[SHORT]], rel=3e-2)
    assert succeed(*job, "--sequence", SHORT).stdout == succeed(*JOB, "--sequence", SHORT).stdout


def test_a_model_whose_tokens_join_letters_hides_a_token_at_a_time():
    done = succeed(*SCORE, "--model", ENCODERS / "nt-v1", write({"d": "ACGTTGCAG"}))
    assert rows_of(done.stdout)[0]["length"] == "3"
    assert scores_of(done.stdout) == pytest.approx([GOLDENS["nt-v1"]], rel=1e-5)


def test_a_sequence_that_cannot_be_scored_is_skipped_with_a_reason():
    records = {"masked": "MK<mask>A", "vast": "A" * 12000, "empty": "*", "good": SHORT.lower()}
    done = succeed(*JOB, write(records))
    assert scores_of(done.stdout) == pytest.approx([LIKELIHOODS[SHORT]], rel=1e-5)
    assert "in.fasta:1: 'masked' has a mask in place of residue 3" in done.stderr
    assert "'vast' has 12000 residues, too many to hide one by one; try --long" in done.stderr
    assert "skipped 3 of 4 proteins" in done.stderr


def test_a_sequence_past_a_position_table_is_refused_or_scored_in_windows():
    model = ENCODERS / "esm1b-hub"
    longest = json.loads((model / "config.json").read_text())["max_position_embeddings"] - 4
    letters = random_protein(longest + 2)
    job = [*SCORE, "--model", model, write({"p": letters})]
    refuse(2, f"but this model takes at most {longest}; try --long window", *job)

    def log_p(at):
        start = max(0, min((2 * at + 1 - longest) // 2, 2))
        hidden = [*letters[:at], "<mask>", *letters[at + 1 :]][start : start + longest]
        text = succeed("logits", "--model", model, "--sequence", "".join(hidden), "--labels").stdout
        names, *rows = (line.split("\t") for line in text.splitlines())
        row = [float(each) for each in rows[at - start + (len(rows) > longest)]]
        return row[names.index(letters[at])] - math.log(sum(map(math.exp, row)))

    right = sum(map(log_p, range(len(letters))))
    assert scores_of(succeed(*job, "--long", "window").stdout) == pytest.approx([right], rel=1e-5)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--sequence", SHORT], "--sequence: this is for mutants"),
        (["--heatmap", "a.svg"], "--heatmap: this is for mutants"),
        (["--method", "wild-type"], "--method: whole sequences are scored by pseudo-likelihood"),
        (["--ensemble", T5], "t5: this ProtT5 model has no language-model head"),
        (["--ensemble", ESMC], "this model of the ensemble has other tokens than the first"),
        (["--ensemble", DATA / "cfdna-tiny"], "is not of the first one's family"),
    ],
)
def test_options_that_do_not_go_with_sequences_are_refused(arguments, words):
    refuse(2, words, *JOB, write({"p": SHORT}), *arguments)


INDELS = {
    "MTAYIAKQRCWXHFSDNEGLPV": ["K2del", "p.Lys2del", "K2-", "NP_1.1:p.(Lys2del)"],
    "MYIAKQRCWXHFSDNEGLPV": ["K2_A4del", "A4del:K2del:T3del"],
    "MKGALATAYIAKQRCWXHFSDNEGLPV": ["K2_T3insGALA", "p.Lys2_Thr3insGlyAlaLeuAla"],
    "MKTKTAYIAKQRCWXHFSDNEGLPV": ["p.Lys2_Thr3dup"],
    "MWAYIAKQRCWXHFSDNEGLPV": ["K2_T3delinsW", "p.[Lys2Trp;Thr3del]"],
    "AKTAYIAKQRCWXHFSDNEGLP": ["V23del:M1A"],
}


def test_an_indel_is_scored_against_the_wild_type_however_it_is_written():
    done = mutants("mutant,n\n" + "".join(f"{x},1\n" for each in INDELS.values() for x in each))
    assert scores_of(done.stdout) == against_wild_type(*(s for s in INDELS for _ in INDELS[s]))
    assert ({row["rt_method"] for row in rows_of(done.stdout)}, done.stderr) == (
        {"pseudo-likelihood"},
        "",
    )


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("A2del", "expects A at position 2, where the sequence has K"),
        ("K2_V24del", "expects V at position 24, but the sequence runs from 1 to 23"),
        ("K2_A4del:T3G", "has changes that overlap"),
        ("K2_T3insG:K2_T3insA", "has changes that overlap"),
        ("K2_A4insG", "is not a substitution"),
        ("K2_T3insGly*", "has '*', which is a stop"),
        ("M1_V23del", "there is no sequence"),
    ],
)
def test_an_indel_that_does_not_fit_stays_with_no_score(cell, words):
    done = mutants(f"mutant\nM1A\n{cell}\n")
    assert (scores_of(done.stdout)[1], words in done.stderr) == (None, True)


def test_substitutions_keep_their_method_beside_indels_unless_all_are_to_share_one():
    table = "mutant\nK2W\nK2del\nWT\n"
    done = mutants(table)
    assert scores_of(done.stdout)[0] == scores_of(mutants("mutant\nK2W\n").stdout)[0]
    assert "--method pseudo-likelihood puts all on one scale" in done.stderr
    assert scores_of(mutants(table, "--method", "pseudo-likelihood").stdout) == against_wild_type(
        "MW" + SHORT[2:], "M" + SHORT[2:], SHORT
    )
    for arguments in ["--method", "wild-type"], ["--rules", 1]:
        assert scores_of(mutants(table, *arguments).stdout)[1] is None


@pytest.mark.parametrize(
    ("header", "lead", "arguments"),
    [
        ("mutated_sequence", "", []),
        ("mutant,mutated_sequence", "N/A,", []),
        ("name,Mutated Sequence", "design 1,", []),
        ("mutant,design", "M1A,", ["--column", "design"]),
    ],
)
def test_a_column_of_sequences_is_scored_against_the_wild_type(header, lead, arguments):
    sequences = ["M" + SHORT[2:], "MW" + SHORT[2:], SHORT]
    cells = ["m-" + SHORT[2:].lower(), sequences[1] + "*", SHORT, "WT", "NA", "MK*T", "not made"]
    done = mutants(header + "\n" + "".join(f"{lead}{each}\n" for each in cells), *arguments)
    assert scores_of(done.stdout)[:3] == against_wild_type(*sequences)
    assert scores_of(done.stdout)[2:] == [0, 0, None, None, None]


@pytest.mark.parametrize("name", ["mutant", "variant"])
def test_substitutions_beside_their_sequences_are_scored_as_substitutions(name):
    done = mutants(f"{name},mutated_sequence\nK2W,MW{SHORT[2:]}\n")
    assert scores_of(done.stdout) == scores_of(mutants("mutant\nK2W\n").stdout)


@on_each_backend
def test_an_ensemble_gives_the_mean_of_its_models(backend):
    """With this batch there are several rounds."""
    sequences = list(GOLDENS["sibling"])
    job = [*JOB, write(dict(zip("abcd", sequences, strict=True))), "--batch", 25]
    done = succeed(*job, "--ensemble", sibling_model(), "--ensemble", ESM2, **options_for(backend))
    right = [(2 * LIKELIHOODS[each] + GOLDENS["sibling"][each]) / 3 for each in sequences]
    assert scores_of(done.stdout) == pytest.approx(right, rel=1e-4)


@pytest.mark.parametrize("method", ["masked", "wild-type", "pseudo-likelihood"])
def test_an_ensemble_averages_mutants_too_and_its_heat_map_says_so(method):
    table = "mutant\nK2W\nM1A:T3G\n"
    first, second = (
        scores_of(mutants(table, "--method", method, "--model", each).stdout)
        for each in (ESM2, sibling_model())
    )
    done = mutants(table, "--method", method, "--ensemble", "model", "--heatmap", "map.svg")
    means = [(a + b) / 2 for a, b in zip(first, second, strict=True)]
    assert scores_of(done.stdout) == pytest.approx(means, abs=1e-5) != first
    assert "model: esm2-hub and 1 more, averaged" in Path("map.svg").read_text()


def test_shards_of_different_ensembles_do_not_merge():
    job = [*JOB, write({"a": "MK", "b": "WA"})]
    for shard, model in enumerate([ESM2, sibling_model()]):
        succeed(*job, "--ensemble", model, "--shard", f"{shard}/2", "-o", f"{shard}.csv")
    refuse(2, "'ensemble' has other contents", "merge", "0.csv", "1.csv", "-o", "all.csv")


def many_sequences():
    records = {f"p{length}": random_protein(length) for length in range(5, 40, 3)}
    return [*JOB, write(records), "-o", "@out.csv"]


def many_indels():
    rows = "".join(f"{old}{at}del\n{old}{at}W\n" for at, old in enumerate(SHORT[:9], 1))
    table = write("mutant\n" + rows, "in.csv")
    return [*JOB, "--sequence", SHORT, "--mutants", table, "--heatmap", "@a.svg", "-o", "@out.csv"]


def many_models():
    return [*many_sequences(), "--ensemble", sibling_model()]


@pytest.mark.parametrize("make", [many_sequences, many_indels, many_models])
def test_shards_and_a_resumed_run_give_the_whole_run_s_bytes(make):
    job = [*make(), "--batch", 30]
    jobs.run_in("whole", job)
    jobs.shard_and_merge(job, 3)
    assert jobs.contents_of("merged") == jobs.contents_of("whole")
    stopped = [*jobs.placed("resumed", job), *jobs.EAGER]
    jobs.interrupt(stopped, jobs.steps_of([*jobs.placed("counted", job), *jobs.EAGER]) * 3 // 4)
    assert "resuming after" in jobs.run_in("resumed", job, "--resume").stderr
    assert jobs.contents_of("resumed") == jobs.contents_of("whole")


def test_a_job_of_hours_says_so_before_it_has_scored_anything():
    """It has 10¹⁷ FLOPs, which no processor does in an hour."""
    write({f"p{number}": "A" * 10000 for number in range(400)})
    words = command(*JOB, "in.fasta", "--threads", 1, "--shard", "0/1")
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as job:
        told = next((line for line in job.stderr if "passes" in line), "")
        job.kill()
        assert job.stdout.read() in ("", "id,length,rt_pseudo_perplexity,rt_method,rt_score\n")
    assert "this job needs 4000000 forward passes, which will take about" in told
    assert "--precision bf16" in told


def test_saprot_hides_a_site_s_residue_and_sums_over_its_states():
    job = [*SCORE, "--model", ENCODERS / "saprot"]
    table = ["--mutants", write("\n".join([*GOLDENS["saprot"], "E2del"]), "in.csv")]
    done = succeed(*job, "--sequence", "MEVWK", "--structure", write({"x": "dv#pa"}), *table)
    assert scores_of(done.stdout) == pytest.approx([*GOLDENS["saprot"].values(), None], abs=1e-4)
    assert "'E2del' is no substitution, so its structure is not known" in done.stderr
    refuse(2, "this model scores only substitutions in one protein", *job, "in.fasta")
    for shard, states in enumerate(["dv#pa", "dvppa"]):
        given = ["--sequence", "MEVWK", "--structure", write({"x": states})]
        succeed(*job, *given, "--shard", f"{shard}/2", "-o", f"{shard}.csv")
    refuse(2, "'sequence' has other contents", "merge", "0.csv", "1.csv", "-o", "all.csv")
