"""Writes changed copies of the tiny checkpoint, and one whose logits are known."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from harness import TINY


def tiny_tensors():
    return load_file(TINY / "model.safetensors")


def write_model(tensors=None, name="model", config=True, **changes):
    folder = Path(name)
    folder.mkdir(exist_ok=True)
    save_file(tiny_tensors() if tensors is None else tensors, folder / "model.safetensors")
    if config:
        settings = json.loads((TINY / "config.json").read_text()) | changes
        (folder / "config.json").write_text(json.dumps(settings))
    return folder


def write_constant_model(logits):
    """A narrow model with these 64 logits at every step, whatever its input.

    Its blocks are zero, and a large bias on channel 0 drowns the embedding, so that the final norm
    gives that channel alone.
    """
    narrow = {128: 8, 160: 2, 32: 2}
    tensors = {
        name: np.zeros([narrow.get(extent, extent) for extent in tensor.shape], np.float32)
        for name, tensor in tiny_tensors().items()
    }
    tensors["length_embed.proj.bias"][0] = 1000
    tensors["norm.weight"][0] = 8**-0.5
    tensors["lm_head.weight"][:, 0] = logits
    return write_model(tensors, hidden_dim=8, ffn_dim=2)
