"""rt score --truth on proteins and on mmCIF, against Zhang's programs and files that gemmi and
Biopython write."""

import csv
import gzip
import re
from pathlib import Path

import gemmi
import numpy as np
import pytest
from Bio.PDB import MMCIFIO, PDBParser
from Bio.SeqUtils import seq3

import esmfold
from folds import proteins
from harness import output_of, refuse, succeed
from rna import atom_line, coil_of, letters_of, pdb_text, turned, write_labels

pytestmark = pytest.mark.tier("quick")


def scores(predicted, truth, *options):
    text = succeed("score", predicted, "--truth", truth, *options).stdout
    return {
        row.pop("id"): {key: float(row[key]) for key in row if key != "rt_method"}
        for row in csv.DictReader(text.splitlines())
    }


def trace_of(length):
    """CA atoms 3.8 Å apart, on a path that turns slowly"""
    steps = np.random.RandomState(length).standard_normal((length + 1, 3))
    steps = steps[1:] + steps[:-1]
    return np.cumsum(3.8 * steps / np.linalg.norm(steps, axis=1, keepdims=True), 0)


def protein_text(points, chain="A", first=1, letters=None):
    letters = letters or esmfold.letters_of(len(points))
    return "".join(
        atom_line("CA", seq3(letter).upper(), at, point, chain)
        for at, (letter, point) in enumerate(zip(letters, points, strict=True), first)
    )


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return name


def by_gemmi(source, name, renames=None):
    structure = gemmi.read_structure(source)
    structure.setup_entities()
    for old, new in (renames or {}).items():
        structure.rename_chain(old, new)
    return write(name, structure.make_mmcif_document().as_string())


def by_biopython(source, name):
    writer = MMCIFIO()
    writer.set_structure(PDBParser(QUIET=True).get_structure("x", source))
    writer.save(name)
    return name


def number_after(pattern, text):
    return float(re.search(pattern + r"\s*([\d.]+)", text)[1])


@pytest.mark.parametrize("length", [12, 21, 22, 60, 250])
@pytest.mark.parametrize("noise", [0.3, 2])
def test_a_protein_s_scores_are_those_of_tmscore_and_near_tmalign_s(length, noise):
    normal, points = np.random.RandomState(3).standard_normal, trace_of(length)
    moved = turned(
        points + noise * (normal((length, 3)) + np.cumsum(normal((length, 3)), 0) / 4) / 2
    )
    files = write("x.pdb", protein_text(moved)), write("y.pdb", protein_text(points))
    row = scores(*files)["x"]
    told = output_of("TMscore", *files)
    assert row["rt_score"] == pytest.approx(number_after("TM-score +=", told), abs=2e-3)
    assert row["rmsd"] == pytest.approx(number_after("common residues=", told), abs=1e-3)
    if noise < 1 and length > 50:
        aligned = number_after("TM-score=", output_of("TMalign", *files))
        assert row["rt_score"] == pytest.approx(aligned, abs=2e-3)


def test_a_folder_of_predictions_is_scored_chain_by_chain_whatever_the_model():
    job = proteins({"one": esmfold.letters_of(40), "two": "MKWVHYRFLNDCQE:GIPSTAWWKLMNPQ"})
    succeed(*job, "-o", "first", "--include", "cif")
    succeed(*job[:-1], 1, "-o", "second")
    found = scores("first", "second")
    assert {key: row["residues"] for key, row in found.items()} == {
        "one": 40,
        "two_A": 14,
        "two_B": 14,
    }
    succeed(*job, "-o", "pdb")
    right = number_after("TM-score +=", output_of("TMscore", "pdb/one.pdb", "second/one.pdb"))
    assert found["one"]["rt_score"] == pytest.approx(right, abs=2e-3)
    assert right < 0.99
    assert scores("first", "second", "--model", "not/there") == found


def crystal():
    """A protein with two gaps in its standard residues, an RNA, and ligands that look like both"""
    points, far = trace_of(30), (99, 99, 99)
    lines = protein_text(points, first=101, letters="M" + esmfold.letters_of(29)).splitlines(True)
    lines[0] = atom_line("CA", "MSE", 101, points[0], kind="HETATM")
    lines[9] = "".join(atom_line(x, "ZZZ", 110, points[9], kind="HETATM") for x in ("N", "CA", "C"))
    lines[12] = lines[12][:16] + "A" + lines[12][17:] + lines[12][:16] + "B" + lines[12][17:30]
    lines[12] += atom_line("CA", "ALA", 0, far)[30:]
    del lines[20:22]
    ligands = atom_line("CA", "CA", 201, points[29] + 2, kind="HETATM")
    ligands += "".join(atom_line(x, "GLU", 202, far, kind="HETATM") for x in ("N", "CA", "C"))
    ligands += "".join(atom_line(x, "GTP", 21, far, "R", "HETATM") for x in ("C1'", "C4'", "N9"))
    nucleic = pdb_text(letters_of(20), coil_of(20), "R")
    return write("crystal.pdb", "".join(lines) + f"TER\n{nucleic}TER\n{ligands}")


@pytest.mark.parametrize("convert", [lambda source, _: source, by_gemmi, by_biopython])
def test_a_crystal_gives_the_chains_of_the_predicted_molecule_without_ligands(convert):
    truth = convert(crystal(), "crystal.cif")
    model = protein_text(turned(trace_of(30)), letters="M" + esmfold.letters_of(29))
    row = scores(write("model.pdb", model), truth)["model"]
    assert (row["residues"], row["rmsd"], row["rt_score"]) == pytest.approx((28, 0, 1), abs=2e-3)
    row = scores(write_labels({"r": (letters_of(20), coil_of(20))}), truth)["r"]
    assert (row["residues"], row["rmsd"]) == pytest.approx((20, 0), abs=1e-4)
    both = [
        scores(truth, truth, *x)["crystal"]["residues"] for x in ([], ["--molecule", "protein"])
    ]
    assert both == [20, 28]


def test_n_is_no_wildcard_in_a_protein():
    truth = write("y.pdb", protein_text(trace_of(20), letters="N" * 20))
    refuse(
        2,
        "another sequence",
        "score",
        write("x.pdb", protein_text(trace_of(20))),
        "--truth",
        truth,
        "--strict",
    )


def test_models_and_chains_with_long_names_are_found():
    chains = protein_text(trace_of(25), "A", letters="W" * 25) + "TER\n"
    models = [chains + protein_text(scale * trace_of(30), "B") + "TER\n" for scale in (1.1, 1)]
    text = "".join(f"MODEL     {i:4}\n{each}ENDMDL\n" for i, each in enumerate(models, 1))
    by_gemmi(write("both.pdb", text), "truth/x.cif", {"A": "L50", "B": "S12"})
    by_gemmi(write("other.pdb", chains), "truth/x_y.cif")
    done = succeed("score", write("x.pdb", protein_text(trace_of(30))), "--truth", "truth")
    assert "'x' is compared with 'x_S12'" in done.stderr
    assert scores("x.pdb", "truth")["x"]["conformer"] == 2


CIF = """# a comment
data_x
_struct.title
;loop_
_atom_site.id 'in a text
;
loop_ _other.a _other.b 'it's' "loop_"
LOOP_
_ATOM_SITE.Cartn_z _atom_site.label_atom_id _atom_site.label_comp_id
_atom_site.Cartn_y _atom_site.label_asym_id _atom_site.label_seq_id _atom_site.Cartn_x
0 "C1'" G 0 A 1 0   5e0 'C1'' C 0.0(2) A 2 0 # two in a line
5 C1' A 5 A
3 0
-5 "C1'" U 5 A 4 +5.
_after.it ?
"""


def test_cif_s_syntax_is_read_as_gemmi_reads_it():
    block = gemmi.cif.read_string(CIF).sole_block()
    axes = [list(block.find_values(f"_atom_site.Cartn_{axis}")) for axis in "xyz"]
    points = np.array([[gemmi.cif.as_number(each) for each in axis] for axis in axes]).T
    table = write_labels({"x": ("GCAU", points[:, None])})
    Path("x.CIF.gz").write_bytes(gzip.compress(CIF.replace("\n", "\r\n").encode()))
    for truth in write("x.cif", CIF), "x.CIF.gz", write("named.pdb", CIF):
        row = scores(table, truth)["x"]
        assert (row["residues"], row["rmsd"]) == pytest.approx((4, 0), abs=1e-5)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.cif", CIF[: CIF.index(" U 5")], "a.cif:14: the last atom's row is cut short"),
        ("a.cif", CIF[: CIF.index("in a text")], "the file ends in a text"),
        ("a.cif", CIF[: CIF.index("LOOP_")], "no loop of _atom_site"),
        ("a.cif", CIF.replace("5e0", "?"), "a.cif:11: the atom's Cartn_x, Cartn_y and Cartn_z"),
        ("a.cif", CIF.replace("A 2 0", "A ? 0"), "a.cif:11: the atom's residue has no number"),
        ("a.cif", CIF.replace("A 2 0", "A" * 16 + " 2 0"), "over 15 characters"),
        ("a.cif", CIF + CIF.replace("data_x", "data_y"), "a.cif:24: a second structure starts"),
        ("a.bcif", "", "this is BinaryCIF"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_damaged_mmcif_file_is_refused(name, text, words):
    refuse(2, words, "score", write("good.cif", CIF), "--truth", write(name, text))


def test_a_faulty_protein_is_refused_for_its_own_fault():
    models = [f"MODEL\n{protein_text(trace_of(length))}ENDMDL\n" for length in (9, 10)]
    good = write("good.pdb", models[0])
    refuse(2, "of model 2 is not in", "score", write("x.pdb", "".join(models)), "--truth", good)
    refuse(2, "missing/: cannot open", "score", good, "--truth", "missing/")


def test_a_table_is_no_truth_for_a_protein():
    table = write_labels({"x": ("GCAU", coil_of(4))})
    refuse(
        2, "a table holds RNA", "score", write("x.pdb", protein_text(trace_of(9))), "--truth", table
    )
