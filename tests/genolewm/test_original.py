"""The predictor at its published size against geno-lewm, and the conversion of the table."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from geno_lewm.action import EditSpec
from geno_lewm.action.encoder import ActionEncoder
from geno_lewm.predictor import ARPredictor, Predictor
from geno_lewm.surprise.calibration import read_calibration_table

from genolewm import FOLDER, plan, rollout
from genolewm_folder import joint_pass, randomise, write_folder
from harness import BOUNDS, ROOT, output_of, relative_error

pytestmark = pytest.mark.tier("full")

EDITS = ["6145:A:G", "12288:C:CTTAGGCATTAGGCAT", "1:GATTACA:G", "9000:AC:GT", "77:ACG:TTAGGCA"]


@torch.no_grad()
def test_the_published_shape_matches():
    torch.manual_seed(0)
    encoder = randomise(ActionEncoder(d_action=64))
    predictor = randomise(Predictor(d_state=1024, d_action=64, n_cross_layers=6))
    sizes = [sum(each.numel() for each in part.parameters()) for part in (encoder, predictor)]
    assert sizes == [2_139_008, 30_608_896]
    table = read_calibration_table(FOLDER / "calibration.parquet")
    write_folder(Path("model"), encoder, predictor, table, "seed: 0\n", FOLDER / "config.yaml")
    parts = [each.split(":") for each in EDITS]
    edits = [EditSpec("1", int(at), ref, alt).relative_to(0, 12287) for at, ref, alt in parts]
    state = torch.randn(1024)
    np.save("state.npy", state.numpy())
    steps = torch.cat(ARPredictor(predictor).rollout(state[None], encoder(edits))).numpy()
    joint = joint_pass(encoder, predictor, state, edits).numpy()
    for precision, bound in BOUNDS.items():
        job = ["--model", "model", "--initial-state", "state.npy", "--edits", ",".join(EDITS)]
        job += ["--precision", precision]
        result = plan(*job, "--target-state", "state.npy")["result"]
        errors = [relative_error(rollout(*job)[1:], steps)]
        errors += [relative_error(np.array(result["best_predicted_state"]), joint)]
        print(precision, errors)
        assert max(errors) < bound
    for precision, drop in {"int8": 0.02, "int4": 0.05}.items():
        found = rollout(*job, "--precision", precision)[1:]
        lengths = np.linalg.norm(found, axis=1) * np.linalg.norm(steps, axis=1)
        cosines = (found * steps).sum(1) / lengths
        print(precision, cosines)
        assert cosines.min() > 1 - drop


def test_the_script_converts_the_table_whole():
    shutil.copytree(FOLDER, "model", ignore=shutil.ignore_patterns("calibration.json"))
    output_of(sys.executable, ROOT / "scripts/convert_calibration.py", "model")
    found = json.loads(Path("model/calibration.json").read_text())
    assert found == json.loads((FOLDER / "calibration.json").read_text())
    right = read_calibration_table(FOLDER / "calibration.parquet").buckets
    assert [(each["bucket_id"], tuple(each["cdf"])) for each in found["buckets"]] == [
        (each.bucket_id, each.cdf) for each in right
    ]
