"""BetaRho models of seeded random numbers, made-up RNA chains, and the files that hold them."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from harness import DATA, succeed

TINY = {
    "residue_embed_dim": 12,
    "pair_embed_dim": 10,
    "num_blocks": 2,
    "num_ipa_blocks": 2,
    "no_heads": 2,
    "no_qk_points": 3,
    "no_v_points": 2,
    "coordinate_scale": 10,
}
GOLDENS = DATA / "betarho-tiny.json"
HAIRPIN, BRACKETS = "GGGCAUNCGCCC", "((((....))))"


def layers_of(config):
    """Each name with its weight's shape"""
    width, pair, blocks, _, heads, keys, values = (config[key] for key in list(TINY)[:7])
    block = {
        "residue_attn_norm": (width,),
        "residue_attention.in_proj": (3 * width, width),
        "residue_attention.out_proj": (width, width),
        "residue_ffn_norm": (width,),
        "residue_ffn.0": (4 * width, width),
        "residue_ffn.3": (width, 4 * width),
        "pair_norm": (pair,),
        "pair_update_mlp.0": (2 * pair, 2 * width + pair),
        "pair_update_mlp.3": (pair, 2 * pair),
    }
    structure = {
        "residue_adapter": (384, width),
        "pair_adapter": (128, pair),
        "layer_norm_s": (384,),
        "layer_norm_z": (128,),
        "layer_norm_ipa": (384,),
        "frame_initializer.coord_initializer.0": (192, 384),
        "frame_initializer.coord_initializer.2": (3, 192),
        "frame_initializer.orientation_initializer.0": (192, 384),
        "frame_initializer.orientation_initializer.2": (6, 192),
        "ipa.linear_q": (16 * heads, 384),
        "ipa.linear_kv": (32 * heads, 384),
        "ipa.linear_q_points": (3 * heads * keys, 384),
        "ipa.linear_kv_points": (3 * heads * (keys + values), 384),
        "ipa.linear_b": (heads, 128),
        "ipa.linear_out": (384, heads * (144 + 4 * values)),
        "bb_update.linear": (6, 384),
        "angle_resnet.linear_in": (128, 384),
        "angle_resnet.linear_initial": (128, 384),
        "angle_resnet.linear_out": (14, 128),
        "confidence_predictor.0": (128, 384),
        "confidence_predictor.2": (1, 128),
    }
    structure |= {
        f"angle_resnet.layers.{i}.linear_{j}": (128, 128) for i in range(3) for j in (1, 2)
    }
    return (
        {
            "embedding_module.residue_projection": (width, 39),
            "embedding_module.pair_projection": (pair, 34),
        }
        | {f"transformer_blocks.{i}.{name}": block[name] for i in range(blocks) for name in block}
        | {f"ipa_module.{name}": shape for name, shape in structure.items()}
    )


def weights_of(config):
    """RandomState's numbers are the same in every version of NumPy."""
    normal = np.random.RandomState(0).standard_normal
    tensors = {
        "embedding_module.sequence_embedding.embedding.weight": normal((5, 32))
        * (np.arange(5) < 4)[:, None],
        "embedding_module.relative_pos_encoding.embeddings.weight": normal((65, 32)),
        "ipa_module.ipa.head_weights": normal(config["no_heads"]),
    }
    for name, shape in layers_of(config).items():
        mark = "_" if name.endswith("in_proj") else "."
        tensors[f"{name}{mark}weight"] = (len(shape) == 1) + 0.7 * normal(shape) / shape[-1] ** 0.5
        tensors[f"{name}{mark}bias"] = 0.1 * normal(shape[0])
    return {name: each.astype("f4") for name, each in tensors.items()}


def write_model(config=TINY, folder="model"):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "config.json").write_text(json.dumps(config))
    save_file(weights_of(config), Path(folder, "model.safetensors"))
    return folder


def letters_of(length):
    return "".join(np.random.RandomState(length).choice(list("ACGU"), length))


def write_fasta(sequences, name="rna.fasta"):
    Path(name).write_text("".join(f">{key}\n{each}\n" for key, each in sequences.items()))
    return name


def features_of(length):
    """They are not symmetric, so that rows and columns cannot be swapped unseen."""
    uniform = np.random.RandomState(1).random_sample
    return {
        "pairing": uniform((length, length)),
        "couplings": uniform((length, length)),
        "entropy": uniform(length),
        "accessibility": uniform(length),
    }


def write_features(key, told, folder="features"):
    for kind in ("thermo", "mi"):
        Path(folder, f"{kind}_features").mkdir(parents=True, exist_ok=True)
    np.savez_compressed(
        Path(folder, f"thermo_features/{key}_thermo_features.npz"),
        pairing_probs=told["pairing"],
        positional_entropy=told["entropy"],
        accessibility=told["accessibility"],
    )
    np.savez(Path(folder, f"mi_features/{key}_mi_features.npz"), coupling_matrix=told["couplings"])
    return folder


def folded(*arguments, **options):
    """For each residue: x, y, z, the confidence and the angles"""
    lines = succeed("fold", "--format", "tsv", *arguments, **options).stdout.splitlines()
    return np.array([line.split("\t")[3:] for line in lines[1:]], float)


def coil_of(length):
    """[length, 3, 3]: C1', C4' and the base's nitrogen along a wandering helix"""
    normal = np.random.RandomState(length).standard_normal
    turns = 0.57 * np.arange(length)
    helix = np.c_[8.7 * np.cos(turns), 8.7 * np.sin(turns), 0.9 * turns]
    centres = helix + np.cumsum(0.8 * normal((length, 3)), 0)
    arms = normal((length, 2, 3))
    arms *= np.array([2.3, 1.5])[:, None] / np.linalg.norm(arms, axis=2, keepdims=True)
    return (centres[:, None] + np.concatenate([np.zeros((length, 1, 3)), arms], 1)).round(3)


def chains_of(*lengths):
    return {f"c_{length}": (letters_of(length), coil_of(length)) for length in lengths}


def turned(points):
    """And shifted"""
    rotation = np.linalg.qr(np.random.RandomState(2).standard_normal((3, 3)))[0]
    return points @ (rotation * np.linalg.det(rotation)) + [40, -75, 12]


def write_labels(chains, name="labels.csv", atoms=None):
    """With `atoms`, it writes the frames' table under that name too."""
    rows = [
        (f"{key}_{at}", letter, at, points)
        for key, (letters, coil) in chains.items()
        for at, (letter, points) in enumerate(zip(letters, coil, strict=True), 1)
    ]

    def cells(points):
        return ",".join("" if np.isnan(x) else str(x) for x in points.flat)

    Path(name).write_text(
        "ID,resname,resid,x_1,y_1,z_1\n"
        + "".join(f"{key},{letter},{at},{cells(points[0])}\n" for key, letter, at, points in rows)
    )
    if atoms:
        Path(atoms).write_text(
            "ID,c4p_x,c4p_y,c4p_z,n_x,n_y,n_z\n"
            + "".join(f"{key},{cells(points[1:])}\n" for key, _, _, points in rows)
        )
    return name


def atom_line(atom, residue, number, point, chain="A", kind="ATOM", place=" "):
    name = f"{atom:3}{place}{residue:>3} {chain}{number:4}"
    return f"{kind:6}    1  {name}    {''.join(f'{x:8.3f}' for x in point)}  1.00  0.00\n"


def pdb_text(letters, coil, chain="A", first=1):
    return "".join(
        atom_line(atom, letter, at, point, chain)
        for at, (letter, points) in enumerate(zip(letters, coil, strict=True), first)
        for atom, point in zip(
            ("C1'", "C4'", "N9" if letter in "AG" else "N1"), points, strict=True
        )
        if not np.isnan(point).any()
    )
