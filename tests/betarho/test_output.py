"""What `fold` writes, as other programs read it."""

import csv
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from Bio.PDB import PDBParser

from harness import succeed
from reports import report_of
from rna import HAIRPIN, TINY, folded, letters_of, write_fasta, write_model

pytestmark = pytest.mark.tier("quick")


def residues_in(path):
    (chain,) = PDBParser(PERMISSIVE=False).get_structure("a", path).get_chains()
    return list(chain)


@pytest.mark.filterwarnings("error")
def test_the_folder_has_a_pdb_file_that_biopython_reads_a_map_and_the_table():
    job = ["--model", write_model(), write_fasta({"a": HAIRPIN, "../<b>": "ACG"})]
    right = folded(*job)
    succeed("fold", *job, "-o", "out/")
    names = {path.name for path in Path("out").iterdir() if not path.name.startswith(".")}
    assert names == {"a.pdb", "a.svg", "%2E.%2F<b>.pdb", "%2E.%2F<b>.svg", "submission.csv"}
    residues = residues_in("out/a.pdb")
    assert [(each.id[1], each.resname) for each in residues] == list(enumerate(HAIRPIN, 1))
    atoms = [each["C1'"] for each in residues]
    assert np.array([each.coord for each in atoms]) == pytest.approx(right[:12, :3], abs=6e-4)
    assert [each.bfactor for each in atoms] == pytest.approx(100 * right[:12, 3], abs=6e-3)
    assert "../<b>" in "".join(ElementTree.parse("out/%2E.%2F<b>.svg").getroot().itertext())

    table = Path("out/submission.csv").read_text()
    assert table == succeed("fold", *job).stdout
    header, *rows = csv.reader(table.splitlines())
    assert header == ["ID", "resname", "resid", *(f"{x}_{i}" for i in range(1, 6) for x in "xyz")]
    assert [row[:3] for row in rows[11:13]] == [["a_12", "C", "12"], ["../<b>_1", "A", "1"]]
    assert (np.array([row[3:] for row in rows], float) == np.tile(right[:, :3], 5)).all()
    scores = succeed("score", "out", "--truth", "out/submission.csv").stdout.splitlines()[1:]
    assert [line.split(",")[0] for line in scores] == ["../<b>", "a"]


def test_a_structure_from_random_weights_says_so():
    for model, is_random in ((write_model(), False), ("random:betarho", True)):
        job = ["fold", "--model", model, write_fasta({"a": "ACG"}), "--format", "pdb"]
        remark = succeed(*job).stdout.splitlines()[1]
        assert ("RANDOM WEIGHTS" in remark, "PREDICTED" in remark) == (is_random, not is_random)


def test_far_coordinates_keep_their_columns():
    job = ["--model", write_model(TINY | {"coordinate_scale": 1000}), write_fasta({"a": HAIRPIN})]
    right = folded(*job)[:, :3]
    assert right.min() < -1000
    succeed("fold", *job, "-o", "a.pdb")
    found = np.array([each["C1'"].coord for each in residues_in("a.pdb")])
    assert found == pytest.approx(right, abs=6e-3)


def test_the_map_shades_each_pair_by_its_distance():
    job = [
        "--model",
        write_model(TINY | {"coordinate_scale": 30}),
        write_fasta({"a": letters_of(30)}),
    ]
    points = folded(*job)[:, :3]
    succeed("fold", *job, "-o", "out")
    shades = np.full((30, 30), 8)
    for shade, path in enumerate(ElementTree.parse("out/a.svg").iterfind(".//{*}path")):
        for column, row, count in re.findall(r"M(\d+) (\d+)h(\d+)", path.get("d")):
            shades[int(row), int(column) : int(column) + int(count)] = shade
    right = np.minimum(np.linalg.norm(points - points[:, None], axis=2) // 5, 8)
    assert len(np.unique(right)) > 4
    assert (shades == right).all()


def test_a_benchmark_counts_its_arithmetic_and_expands_no_op():
    report = report_of("fold", "--length", 20, "-n", 2)
    assert (report["records"], report["expansions"]) == (2, 0)
    # Nearly every weight but the angles' meets each residue, and some do on four passes.
    assert 1.5e6 < report["flops"] / 2 / 40 < 6e6
