"""What `fold` writes for any model, as gemmi, Biopython and NumPy read it."""

import csv
import gzip
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import gemmi
import numpy as np
import pytest
from Bio.PDB import MMCIFParser, PDBParser
from Bio.SeqUtils import seq3

import rhofold
import rna
from folds import PROTEINS, atoms_of, names_in, proteins, residues_of, rnas
from harness import refuse, succeed

pytestmark = pytest.mark.tier("quick")


def betarho():
    return ["fold", "--model", rna.write_model(), rna.write_fasta({"a": rna.HAIRPIN})]


def by_biopython(path):
    parser = MMCIFParser() if path.suffix == ".cif" else PDBParser(PERMISSIVE=False)
    atoms = list(parser.get_structure("a", path).get_atoms())
    names = [(a.full_id[2], a.parent.id[1], a.parent.resname, a.id, a.element) for a in atoms]
    return names, np.array([[*atom.coord, atom.bfactor] for atom in atoms])


def summary_of(folder):
    return list(csv.DictReader(Path(folder, "summary.csv").read_text().splitlines()))


def shades_of(path, size):
    shades = np.full((size, size), 8)
    for shade, line in enumerate(ElementTree.parse(path).iterfind("{*}svg/{*}path")):
        for column, row, count in re.findall(r"M(\d+) (\d+)h(\d+)", line.get("d")):
            shades[int(row), int(column) : int(column) + int(count)] = shade
    return shades


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make", [proteins, rnas, betarho])
def test_both_formats_give_both_libraries_the_table_s_atoms_with_plddt_as_b_factor(make):
    job = make()
    rows = residues_of(job)
    succeed(*job, "-o", "out", "--include", "pdb", "cif")
    for key in {row["id"] for row in rows}:
        names, numbers = atoms_of(f"out/{key}.pdb")
        for path in Path(f"out/{key}.pdb"), Path(f"out/{key}.cif"):
            for read in atoms_of, by_biopython:
                assert read(path)[0] == names
                assert read(path)[1] == pytest.approx(numbers, abs=1e-4)
        assert all(element == atom[0] for *_, atom, element in names)
        own = [row for row in rows if row["id"] == key and row["x"] != ""]
        centres = [i for i, name in enumerate(names) if name[3] in ("CA", "C1'")]
        assert [names[i][:3] for i in centres] == [
            (row.get("chain", "A"), int(row["resid"]), row["resname"]) for row in own
        ]
        right = np.array([[row[name] for name in (*"xyz", "confidence")] for row in own], float)
        assert numbers[centres, :3] == pytest.approx(right[:, :3], abs=6e-4)
        assert numbers[centres, 3] == pytest.approx(100 * right[:, 3], abs=6e-3)


def test_mmcif_has_each_entity_s_whole_sequence_and_modelcif_s_confidences():
    succeed(*proteins(), "-o", "out", "--include", "cif")
    assert names_in("out") == {"one.cif", "pair.cif", "summary.csv"}
    structure = gemmi.read_structure("out/pair.cif")
    names = [
        [seq3(each, undef_code="Unk").upper() for each in chain] for chain in ("GSXHMW", "YKLE")
    ]
    names[0][2] = "UNK"
    assert [(each.subchains, each.full_sequence) for each in structure.entities] == [
        (["A", "C"], names[0]),
        (["B"], names[1]),
    ]
    assert [each.label_seq for each in structure[0]["C"]] == [1, 2, 4, 5, 6]
    block = gemmi.cif.read("out/pair.cif").sole_block()
    local = [float(each) for each in block.find_values("_ma_qa_metric_local.metric_value")]
    centres = [each["CA"][0].b_iso for chain in structure[0] for each in chain]
    assert local == pytest.approx(centres, abs=1e-4)
    row = summary_of("out")[1]
    assert list(block.find_values("_ma_qa_metric_global.metric_value")) == [
        row["plddt"],
        row["ptm"],
    ]


def test_one_file_has_a_block_for_each_sequence_whatever_its_id():
    job = proteins({"data_x 'y' #z": "MKW", "_tag": "GSH", "é" * 200: "AAW"})
    done = succeed(*job, "--id", "header", "-o", "all.cif.gz")
    assert "many programs read only one structure" in done.stderr
    blocks = gemmi.cif.read("all.cif.gz")
    assert [len(gemmi.make_structure_from_block(each)[0][0]) for each in blocks] == [3, 3, 3]
    assert succeed(*job).stdout.count("\nEND ") == 3
    succeed(*job, "-o", "out", "--include", "pictures", "pae")
    assert len(names_in("out")) == 1 + 3 * 4


@pytest.mark.parametrize("name", ["a.cif", "a.pdb"])
def test_gemmi_reads_a_compressed_structure_of_several_blocks_of_bgzf(name):
    job = proteins({"a": "W" * 100})
    assert "only one structure" not in succeed(*job, "-o", name).stderr
    succeed(*job, "-o", f"{name}.gz")
    assert Path(name).stat().st_size > 1 << 16
    assert gzip.decompress(Path(f"{name}.gz").read_bytes()) == Path(name).read_bytes()
    assert atoms_of(f"{name}.gz")[0] == atoms_of(name)[0]


def test_ids_that_look_alike_in_ascii_get_blocks_of_different_names():
    job = proteins(
        {"aé": "MKW", "aè": "GSH", "x" * 80 + "1": "AAW", "x" * 80 + "2": "AW", "AÉ": "W"}
    )
    succeed(*job, "-o", "all.cif")
    assert len(gemmi.cif.read("all.cif")) == 5


def test_the_summary_pae_and_pictures_agree_with_the_structure():
    succeed(*proteins(), "-o", "out", "--include", "pae", "pictures")
    for row, (key, letters) in zip(summary_of("out"), PROTEINS.items(), strict=True):
        length = len(letters.replace(":", ""))
        (found,) = json.loads(Path(f"out/{key}.pae.json").read_text())
        pae = np.array(found["predicted_aligned_error"])
        names, numbers = atoms_of(f"out/{key}.pdb")
        assert pae.shape == (length, length)
        assert [*row.values()][:3] == [key, str(length), str(letters.count(":") + 1)]
        assert float(row["plddt"]) == pytest.approx(numbers[:, 3].mean(), abs=0.01)
        assert float(row["mean_pae"]) == pytest.approx(pae.mean(), abs=0.01)
        assert 0 < float(row["ptm"]) < 1

        shades = shades_of(f"out/{key}.pae.svg", length)
        is_clear = abs(pae / 3.5 - (pae / 3.5).round()) > 0.002
        assert (shades != shades.T).any()
        assert (shades == pae // 3.5)[is_clear].all()
        bars = re.findall(r"M(\d+) 0V([\d.]+)h", Path(f"out/{key}.plddt.svg").read_text())
        places, heights = np.array(sorted((int(at), float(top)) for at, top in bars)).T
        assert list(places) == [i for i, x in enumerate(letters.replace(":", "")) if x != "X"]
        assert heights == pytest.approx(numbers[[x[3] == "CA" for x in names], 3], abs=0.06)


def pairs_in(marks):
    stacks, pairs = {}, set()
    openers = dict(zip(")]}>abcdefghijklmnop", "([{<ABCDEFGHIJKLMNOP", strict=True))
    for at, mark in enumerate(marks):
        if mark in openers:
            pairs.add((stacks[openers[mark]].pop(), at))
        elif mark != ".":
            stacks.setdefault(mark, []).append(at)
    return pairs


def test_base_pairs_are_the_likeliest_that_can_form_and_knots_get_other_brackets():
    letters = rna.letters_of(40)
    job = rnas({"a": letters})
    bias = "ss_head.ffn.linear2.bias"
    succeed(*job, "-o", "first", "--include", "pairing")
    middle = np.median(np.load("first/a.pairing.npy"))
    shift = rhofold.tensors()[bias] - np.log(middle / (1 - middle))
    job += ["--model", rhofold.changed_model({bias: shift})]
    succeed(*job, "-o", "out", "--include", "pairing", "pictures")
    chances = np.load("out/a.pairing.npy")
    right = set()
    for i, j in sorted(zip(*np.triu_indices(40, 1), strict=True), key=lambda at: -chances[at]):
        is_free = not {i, j} & {each for pair in right for each in pair}
        if (
            chances[i, j] > 0.5
            and is_free
            and {letters[i], letters[j]} in map(set, ("AU", "GC", "GU"))
        ):
            right.add((i, j))
    marks = summary_of("out")[0]["dot_bracket"]
    assert pairs_in(marks) == right
    assert "[" in marks
    header, *lines = (line.split() for line in Path("out/a.ct").read_text().splitlines())
    assert (header, "".join(line[1] for line in lines)) == (["40", "a"], letters)
    assert {(int(x[0]) - 1, int(x[4]) - 1) for x in lines if int(x[4]) > int(x[0])} == right
    assert [row["partner"] for row in residues_of(job)] == [line[4] for line in lines]
    assert (shades_of("out/a.pairing.svg", 40) == np.minimum((1 - chances) // 0.1, 8)).mean() > 0.99


def test_each_distogram_is_a_file_of_probabilities():
    succeed(*rnas(), "-o", "out", "--include", "distances")
    maps = [np.load(f"out/short.{name}.npy") for name in rhofold.DISTOGRAMS]
    assert [each.shape for each in maps] == [(9, 9, 40)] * 3
    assert np.sum(maps, axis=3) == pytest.approx(1, abs=1e-5)
    assert len({each.tobytes() for each in maps}) == 3


@pytest.mark.parametrize(
    ("make", "options", "words"),
    [
        (rnas, ["-o", "out", "--include", "pae"], "this model predicts no pae"),
        (proteins, ["-o", "out", "--include", "distances"], "this model predicts no distances"),
        (proteins, ["-o", "a.pdb", "--include", "pictures"], "the files of a folder"),
    ],
)
def test_what_cannot_be_included_is_refused(make, options, words):
    refuse(2, words, *make(), *options)


def test_with_no_model_each_family_is_named():
    fasta = rna.write_fasta({"a": "ACGU"})
    for words in ("betarho (", "facebook/esmfold_v1", "cuhkaih/rhofold"):
        refuse(2, words, "fold", fasta)
