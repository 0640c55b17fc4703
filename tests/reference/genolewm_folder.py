"""Has geno-lewm (0.2.1) write a model's folder, with random weights."""

import torch
from geno_lewm.provenance.hashing import sha256_file
from geno_lewm.provenance.manifest import (
    Manifest,
    ManifestArtifact,
    ManifestEncoder,
    ManifestTraining,
    write_manifest,
)
from geno_lewm.surprise.calibration import write_calibration_table
from safetensors.torch import save_file


def randomise(module):
    """Training starts some layers at zero, which would hide faults. bf16 holds every number."""
    for name, weight in module.named_parameters():
        if weight.dim() == 1:
            weight.normal_(float(name.endswith("weight")), 0.2)
        else:
            weight.normal_(0, 0.5 if "embedding" in name else weight.shape[1] ** -0.5)
    return module.bfloat16().float().eval()


def write_folder(folder, encoder, predictor, table, config, carbon_file):
    """Gives the model's id."""
    folder.mkdir(exist_ok=True)
    halved = {name: each.bfloat16() for name, each in encoder.state_dict().items()}
    save_file(halved, folder / "action_encoder.safetensors")
    save_file(predictor.state_dict(), folder / "predictor.safetensors")
    write_calibration_table(table, folder / "calibration.parquet")
    (folder / "config.yaml").write_text(config)
    (folder / "eval_report.md").write_text("Random weights.\n")

    def part(file):
        return ManifestArtifact(file, sha256_file(folder / file))

    manifest = Manifest(
        "1.0.0",
        "geno-lewm",
        "0",
        "test",
        ManifestEncoder("/carbon", "main", sha256_file(carbon_file)),
        part("predictor.safetensors"),
        part("action_encoder.safetensors"),
        part("calibration.parquet"),
        ManifestTraining("config.yaml", sha256_file(folder / "config.yaml")),
        part("eval_report.md"),
    )
    write_manifest(manifest, folder / "manifest.json")
    return manifest.model_id()


def joint_pass(encoder, predictor, state, edits):
    mask = torch.ones(1, len(edits), dtype=torch.bool)
    return predictor(state[None], encoder(edits), mask)[0, -1]
