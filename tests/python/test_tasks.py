"""generate, embed, score and run give what the command line gives."""

import csv
import io
import shutil
import warnings
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from Bio.Seq import Seq

import genolewm
import proteins
import rna
import variants
from harness import TINY, reads, succeed, truth
from package import CPU, in_process, rt
from proteins import ESM2, PROTEINS, SHORT
from training import MATERIALS, SUPERCON, write_table

pytestmark = [pytest.mark.tier("quick"), *in_process]
CARBON = variants.FOLDER / "tied"
VAE = SUPERCON / "checkpoint_best.pt"


def printed(column):
    """The command line prints nine digits."""
    column = np.asarray(column)
    return np.array([float(f"{x:.9g}") for x in column]) if column.dtype == float else column


def assert_same(table, text, separator="\t"):
    rows = list(csv.DictReader(io.StringIO(text), delimiter=separator))
    assert (list(table.columns), len(table)) == (list(rows[0]), len(rows))
    for name, column in table.columns.items():
        cells = [row[name] for row in rows]
        if column.dtype != object:
            cells = [np.nan if cell in ("", "NA", ".") else float(cell) for cell in cells]
        np.testing.assert_array_equal(printed(column), np.array(cells, column.dtype))


def test_the_demo_model_s_reads_and_their_truth(caplog):
    found = rt.generate(3, seed=1, length="normal:30,5", gc="uniform:0.3,0.6", top_p=1, **CPU)
    job = ["-n", 3, "--seed", 1, "--length", "normal:30,5", "--gc", "uniform:0.3,0.6", "--top-p", 1]
    assert_same(found, succeed("generate", "--format", "tsv", *job).stdout)
    assert (found["length"].dtype, found["ff"].dtype) == (np.int64, np.float64)
    assert "bundled demo model" in caplog.text


def test_a_picked_seed_repeats_the_call_and_none_leaves_a_condition_out():
    with rt.Model(TINY, task="generate", **CPU) as model:
        first, second = (model.generate(2, length=20, gc=None, seed=None) for _ in range(2))
    assert first.seed != second.seed
    job = ["--model", TINY, "-n", 2, "--length", 20, "--gc", "none", "--seed", first.seed]
    assert list(first.sequences) == reads(*job)
    assert np.isnan(first["target_gc"]).all()


def test_arrays_give_each_read_its_conditions():
    Path("c.csv").write_text("length,gc\n12,0.41\n30,NA\n7,0.6\n")
    expected = [row["sequence"] for row in truth("--model", TINY, "--conditions=c.csv", "--seed=2")]
    columns = {"length": np.array([12, 30, 7]), "gc": np.array([0.41, np.nan, 0.6], np.float32)}
    with rt.Model(TINY, task="generate", **CPU) as model:
        assert list(model.generate(seed=2, **columns).sequences) == expected
        assert list(model.generate(seed=2, conditions=columns).sequences) == expected
        assert model.run("generate", seed=2, **columns).splitlines()[1::4] == expected
        with pytest.raises(rt.InputError, match=r"^conditions\[1\]: length: .* not 900$"):
            model.generate(length=[5, 900, 6])
        with pytest.raises(rt.InputError, match="conditions for 3"):
            model.generate(2, **columns)
        with pytest.raises(rt.InputError, match="one length"):
            model.generate(length=[5, 6], gc=[0.4])


def test_pairs_come_with_their_scores_whatever_files_an_ini_names():
    Path("a.ini").write_text("[generate]\npaired=25\noutput=a.fq\noutput2=b.fq\nresume=yes\n")
    options = {"seed": 3, "length": 20, "quality_profile": "linear:20,5"}
    found = rt.generate(3, model=TINY, conf="a.ini", **options, **CPU)
    assert list(Path().iterdir()) == [Path("a.ini")]
    job = ["-n", 3, "--seed", 3, "--length", 20, "--quality-profile", "linear:20,5", "--paired", 25]
    lines = succeed("generate", "--model", TINY, *job).stdout.splitlines()
    for name, first in {"read1": 1, "quality1": 3, "read2": 5, "quality2": 7}.items():
        assert list(found[name]) == lines[first::8]
    assert list(found.sequences) == reads("--model", TINY, *job[:6])


def test_carbon_continues_prompts_and_the_vae_makes_formulas():
    prompts = {"a": "ACGTAC", "b": "TTTTTTGGGGGG"}
    job = ["--prompts", proteins.write(prompts), "-n", 2, "--length", 12, "--seed", 1]
    lines = succeed("generate", "--model", CARBON, *job).stdout.split()
    found = rt.generate(2, model=CARBON, prompts=prompts, length=12, seed=1, **CPU)
    assert ([f">{name}" for name in found["id"]], list(found.sequences)) == (
        lines[::2],
        lines[1::2],
    )
    found = rt.generate(2, model=VAE, known=write_table(), seed=1, **CPU)
    job = ["--model", VAE, "--known", "table.csv", "-n", 2, "--seed", 1]
    assert_same(found, succeed("generate", *job).stdout)
    assert found.sequences is found["formula"]
    wish = {"tc": 20, "elements": ["Nb", "B"]}
    with pytest.warns(rt.RtWarning, match="nothing here predicts Tc"):
        found = rt.generate(2, model=VAE, known="table.csv", seed=1, **wish, **CPU)
    assert_same(found, succeed("generate", *job, "--tc", 20, "--elements", "Nb,B").stdout)


@pytest.mark.parametrize("layers", [[-1], [0, 2]])
def test_every_kind_of_embedding_alone_and_together(layers):
    kinds = ["mean", "per_tok", "bos", "contacts"]
    with rt.Model(ESM2, task="embed", **CPU) as model:
        together = model.embed(PROTEINS, include=kinds, layers=layers)
        alone = {kind: model.embed(PROTEINS, include=kind, layers=layers) for kind in kinds}
    assert list(together.ids) == ["short", "single", "long"]
    assert together.layers == tuple(layer % 3 for layer in layers)
    for kind in kinds[:3]:
        job = [PROTEINS, "--include", kind, "--layers", *layers, "-o", "out.npy"]
        succeed("embed", "--model", ESM2, *job)
        for each in (getattr(together, kind), getattr(alone[kind], kind)):
            found = np.concatenate(each) if kind == "per_tok" else each
            np.testing.assert_array_equal(found, np.load("out.npy"), strict=True)
    succeed("embed", "--model", ESM2, PROTEINS, "--include", "contacts", "-o", "out.h5")
    with h5py.File("out.h5") as file:
        for each in (together, alone["contacts"]):
            np.testing.assert_array_equal(each.contacts[2], file["long"][()], strict=True)
    with pytest.raises(AttributeError, match="'mean' was not computed"):
        _ = alone["bos"].mean


def test_sequences_from_memory_keep_their_places_and_ids():
    given = {"a b/c": SHORT.lower(), "bad": "MK1", "": "", "=d": Seq("MKT"), "e": "M K\nT", 7: "#"}
    with pytest.warns(rt.RtWarning) as told:
        found = rt.embed(given, model=ESM2, include=["mean", "per_tok"], **CPU)
    assert list(found.ids) == list(map(str, given))
    expected = proteins.numbers_of(proteins.embed({"a": SHORT, "b": "MKT", "c": "MKT"}).stdout)
    np.testing.assert_array_equal(found.mean[[0, 3, 4]], np.float32(expected))
    assert np.isnan(found.mean[[1, 2, 5]]).all()
    assert [len(rows) for rows in found.per_tok] == [len(SHORT), 0, 0, 3, 3, 0]
    assert found.warnings == tuple(str(each.message) for each in told)
    assert found.warnings[0].startswith("input[1]: 'bad' has '1', which is no residue")
    assert found.warnings[-1] == "input: skipped 3 of 6 proteins"
    assert {each.filename for each in told} == {__file__}


def test_a_file_s_ids_come_back_as_they_were():
    ids = ["z", "=a/b%", ".", "x" * 300, "é"]
    found = rt.embed(proteins.write(dict.fromkeys(ids, "MKT")), model=ESM2, **CPU)
    assert list(found.ids) == ids


@pytest.mark.parametrize(
    ("given", "kind", "words"),
    [
        (["MK", ">a\nMK"], rt.InputError, r"input\[1\]: .* no '>'"),
        (["MK", 7], TypeError, r"input\[1\]: .* not int"),
        ({"id": "PROTA", "sequence": "MK"}, rt.InputError, "one row of a table"),
        (pd.Series({"name": "A", "sequence": "MK"}), rt.InputError, "one row of a table"),
        *((text, rt.InputError, "goes in a list") for text in ("MKT\n", "MK-T", ">a\nMK.T")),
        ({"MK", "MT"}, TypeError, "not set"),
        ([], rt.InputError, "empty"),
        (["M1"], rt.InputError, r"no usable proteins; the first: input\[0\]"),
        ("mkt", rt.InputError, "no file 'mkt'; input from memory goes in a list"),
        ("MKT.fa", rt.InputError, "MKT.fa: cannot open"),
        ({"protein": ["MK"]}, rt.InputError, "needs the columns sequence"),
        (["M\0K"], rt.InputError, r"input\[0\]: .* NUL"),
        (None, rt.InputError, "needs sequences"),
    ],
)
def test_what_is_no_list_of_sequences_is_refused(given, kind, words):
    warnings.simplefilter("ignore", rt.RtWarning)
    with pytest.raises(kind, match=words):
        rt.embed(given, model=ESM2, **CPU)


def test_mutants_from_a_file_a_list_and_columns():
    Path("m.csv").write_text('code;mutant;fitness;note\n007;M1A;-1.5;"a;b"\n008;K2W:T3G;NA;c\n')
    expected = succeed("score", "--model", ESM2, "--sequence", SHORT, "--mutants", "m.csv").stdout
    with rt.Model(ESM2, task="score", **CPU) as model:
        found = model.score("m.csv", sequence=SHORT)
        assert_same(found, expected, ";")
        assert (list(found["code"]), found["fitness"][0]) == (["007", "008"], -1.5)
        with pytest.warns(rt.RtWarning):
            listed = model.score(["", "M1A", "#x", "mutant", '"', "K2W:T3G"], sequence=SHORT)
        columns = {
            "note": ["a\tb", slice(1)],
            "mutation": ("M1A", "K2W:T3G"),
            "fitness": [1 / 3, 2],
        }
        table = model.score(columns, sequence=SHORT)
        assert len(model.score(sequence="MK")) == 2 * 19
    first, second = found.scores
    np.testing.assert_array_equal(listed.scores, [np.nan, first, np.nan, np.nan, np.nan, second])
    assert listed.warnings[1].startswith("mutants[2]: '#x' is not a substitution")
    assert list(table.scores) == [first, second]
    assert (list(table["note"]), list(table["fitness"])) == (["a\tb", slice(1)], [1 / 3, 2])


def test_variants_from_a_file_and_from_memory():
    warnings.simplefilter("ignore", rt.RtWarning)
    genolewm.write_inputs()
    given = ["1:150:A:T", "2:5:A:C", "1:151:T:TCCC", "1:150:A:<DUP:TANDEM>"]
    variants.write_vcf(given)
    job = ["--vcf", "in.vcf", "--fasta", "ref.fa", "--window-size", 94, "--format", "tsv"]
    expected = succeed("score", *genolewm.MODEL, *job).stdout
    contigs = {"1": "".join(Path("ref.fa").read_text().split(">")[1].splitlines()[1:])}
    with rt.Model(genolewm.FOLDER, task="score", carbon=CARBON, **CPU) as model:
        assert_same(model.score("in.vcf", fasta="ref.fa", window_size=94), expected)
        found = model.score([("1", 150, "A", "T"), *given[1:]], fasta=contigs, window_size=94)
        table = {"#CHROM": [1], "POS": [150.0], "REF": ["A"], "ALT": ["T"], "ID": ["a"]}
        scored = model.score(table, fasta=contigs, window_size=94)
        assert (scored.scores, scored["ID"]) == (found.scores[:1], ["a"])
        with pytest.raises(rt.InputError, match=r"vcf\[1\]: .* one ALT"):
            model.score([given[0], "1:150:A:T,C"], fasta=contigs)
    assert_same(found, expected)
    assert list(found["rt_skip"]) == [".", "unknown_contig", ".", "symbolic"]
    assert found["chrom"][0] == "1"


def test_the_predictor_trains_on_variants_from_a_file_and_from_memory():
    warnings.simplefilter("ignore", rt.RtWarning)
    genolewm.write_inputs()
    variants.write_vcf(["1:150:A:T"])
    job = {"data": "ref.fa", "window_size": 94, "state_layer": 1, "steps": 2, "seed": 1}
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in job.items()]
    expected = succeed("train", *genolewm.MODEL, *flags, "--vcf", "in.vcf", "-o", "a").stdout
    job |= {"model": genolewm.FOLDER, "carbon": CARBON, "vcf": ["1:150:A:T"], "output": "b"}
    assert rt.run("train", **job, **CPU) == expected
    assert "state_layer: 1" in Path("b/training_config.yaml").read_text()


def test_a_reference_is_encoded_by_tiles_and_fills_the_cache_for_scores():
    contigs, tiles = {"1": variants.GENOME["chr1"][:100]}, {"windows": "tiled", "window_size": 60}
    Path("ref.fa").write_text(f">1\n{contigs['1']}\n")
    job = ["ref.fa", "--model", CARBON, "--windows", "tiled", "--window-size", 60]
    lines = succeed("embed", *job, "--precision", "f32").stdout.splitlines()
    found = rt.embed(contigs, model=CARBON, cache="cache", **tiles, **CPU)
    assert list(found.ids) == ["1:1-60", "1:61-100"]
    assert np.array_equal(found.mean, np.array([line.split("\t")[1:] for line in lines], "f4"))
    snv = f"1:70:{contigs['1'][69]}:{'AC'[contigs['1'][69] == 'A']}"
    done = succeed("score", "--fasta", *job, "--variant", snv, "--cache", "cache")
    assert "the variant cache had 2 of 2" in done.stderr
    assert_same(rt.score([snv], model=CARBON, fasta=contigs, **tiles, **CPU), done.stdout)


def test_reads_from_a_file_and_from_memory():
    given = {"@a,1": "ACGTTGCA", "b": "ACNT", "c": "GGGCCC"}
    expected = succeed("score", "--model", TINY, proteins.write(given), "--gc", "own").stdout
    with rt.Model(TINY, task="score", **CPU) as model, pytest.warns(rt.RtWarning, match="skipped"):
        from_file, found = model.score("in.fasta", gc="own"), model.score(given, gc="own")
    first, last = (float(line.split(",")[-1]) for line in expected.splitlines()[1:])
    assert (list(from_file["id"]), list(printed(from_file.scores))) == (
        ["@a,1", "c"],
        [first, last],
    )
    assert list(found["id"]) == list(given)
    np.testing.assert_array_equal(printed(found.scores), [first, np.nan, last])


def test_formulas_from_columns_and_structures_with_no_model():
    table = {"formula": list(MATERIALS), "tc": np.array(list(MATERIALS.values()))}
    job = ["--model", VAE, "--known", write_table(), "table.csv"]
    assert_same(
        rt.score(table, model=VAE, known="table.csv", **CPU), succeed("score", *job).stdout, ","
    )
    succeed("embed", *job, "-o", "out.npy")
    found = rt.embed(table, model=VAE, known="table.csv", **CPU)
    np.testing.assert_array_equal(found.mean, np.load("out.npy"), strict=True)
    assert list(found.ids) == list(MATERIALS)
    shutil.copy(rna.write_labels(rna.chains_of(20)), "guess.csv")
    expected = succeed("score", "--truth", "labels.csv", "guess.csv").stdout
    assert_same(rt.score("guess.csv", truth="labels.csv", **CPU), expected, ",")


def test_one_string_of_residues_is_a_sequence_unless_a_file_has_that_name():
    with rt.Model(ESM2, task="embed", **CPU) as model:
        expected = model.embed([SHORT, "MKT" * 100]).mean
        np.testing.assert_array_equal(model.embed(SHORT).mean, expected[:1])
        np.testing.assert_array_equal(model.embed("MKT" * 100).mean, expected[1:])
        Path("MKT").write_text(f">a\n{SHORT}\n")
        np.testing.assert_array_equal(model.embed("MKT").mean, expected[:1])
    with pytest.raises(rt.InputError, match="no file 'M1A'; input from memory goes in a list"):
        rt.score("M1A", model=ESM2, sequence=SHORT, **CPU)


def test_data_frames_go_in_and_come_out_with_their_index():
    frame = pd.DataFrame({"Sequence": [SHORT, "MKT"], "mass": [1.5, 2]}, index=["b", "a"])
    mutants = pd.DataFrame({"mutant": ["K2W", "M1A"], "fit": [0.25, np.nan]}, index=[7, 3])
    mutants["day"] = pd.to_datetime(["2020-01-02", "2021-03-04"])
    with rt.Model(ESM2, task="score", precision="f32", **CPU) as model:
        expected = model.embed([SHORT, "MKT"]).mean
        found = model.embed(frame).to_pandas()
        assert list(model.embed(frame.assign(id=["x", "x"])).ids) == ["x", "x"]
        scored = model.score(mutants, sequence=SHORT).to_pandas()
        scores = model.score(["K2W", "M1A"], sequence=SHORT).scores
    assert list(found["id"]) == list(found.index) == ["b", "a"]
    np.testing.assert_array_equal(np.stack(found["mean"]), expected)
    pd.testing.assert_frame_equal(scored[mutants.columns], mutants)
    assert list(scored["rt_score"]) == list(scores)
    reads = rt.generate(model=TINY, conditions=pd.DataFrame({"length": [5, 9]}, [4, 2]), **CPU)
    assert reads.to_pandas()["sequence"].str.len().to_dict() == {4: 5, 2: 9}
    frame = pd.DataFrame({"sequence": ["ACGT", "GGC"], "lane": [1, 2]}, [4, 2])
    assert rt.score(frame, model=TINY, **CPU).to_pandas()["lane"].to_dict() == {4: 1, 2: 2}


def test_what_is_missing_or_skipped_keeps_its_row():
    warnings.simplefilter("ignore", rt.RtWarning)
    sequences = pd.Series([None, SHORT, np.nan, pd.NA], [9, 8, 7, 6], object)
    found = rt.embed(sequences, model=ESM2, **CPU).to_pandas()["mean"]
    assert [place for place, mean in found.items() if np.isfinite(mean).all()] == [8]
    prompts = pd.Series(["ACGTAC", "XX!", "TTTTTT"], ["a", "b", "c"])
    made = rt.generate(2, model=CARBON, prompts=prompts, length=12, **CPU).to_pandas()
    assert list(made.index) == [name[0] for name in made["id"]] == list("aabbcc")
    assert [bool(each) for each in made["sequence"]] == [True, True, False, False, True, True]


def test_logits_of_a_sequence_and_of_tokens():
    header, *rows = succeed(
        "logits", "--model", ESM2, "--sequence", SHORT, "--labels"
    ).stdout.splitlines()
    found = rt.logits(SHORT, model=ESM2, **CPU)
    np.testing.assert_array_equal(found, np.loadtxt(rows, np.float32), strict=True)
    assert list(found.to_pandas().columns) == header.split("\t")
    rows = succeed("logits", "--model", TINY, "--tokens", "18,35,4").stdout.splitlines()
    found = rt.logits(np.array([18, 35, 4]), model=TINY, **CPU)
    np.testing.assert_array_equal(found.values, np.loadtxt(rows, np.float32), strict=True)
    assert found.tokens is None


def test_records_from_memory_can_be_written_to_shards():
    job = {"input": {"a": SHORT, "b": "MKT", "c": "MW"}, "model": ESM2, **CPU}
    for index in range(2):
        rt.run("embed", shard=f"{index}/2", output=f"{index}.npy", **job)
    succeed("merge", "0.npy", "1.npy", "-o", "all.npy")
    np.testing.assert_array_equal(np.load("all.npy"), rt.embed(**job).mean)
    job["input"]["b"] = "MKW"
    with pytest.raises(rt.InputError, match="input"):
        rt.run("embed", shard="1/2", output="1.npy", resume=True, **job)


def test_run_prints_streams_and_writes_files():
    job = {"model": TINY, "count": 2.0, "length": 9, "seed": 1, **CPU}
    expected = succeed("generate", "--model", TINY, "-n", 2, "--length", 9, "--seed", 1).stdout
    stream = io.BytesIO()
    assert rt.run("generate", **job) == expected
    assert rt.run("generate", output=stream, **job) == ""
    assert rt.run("generate", output=Path("a.fastq"), **job) == ""
    assert stream.getvalue().decode() == Path("a.fastq").read_text() == expected
    assert succeed("--version").stdout == f"rt {rt.version()}\n"
