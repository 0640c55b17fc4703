"""Has matminer write the features of formulas that cover the elements it knows.

Usage: make_goldens.py [FORMULA...] > features.json. With formulas, it takes those instead.
"""

import json
import random
import sys
import warnings

from matminer.featurizers import composition as features
from pymatgen.core import Composition, Element

warnings.simplefilter("ignore")
PARTS = [
    (features.Stoichiometry(), 0),
    (features.ElementProperty.from_preset("magpie", impute_nan=False), 0),
    (features.ValenceOrbital(props=["avg"], impute_nan=False), 0),
    (features.IonProperty(fast=True, impute_nan=False), 1),
    (features.TMetalFraction(), 0),
]


def features_of(formula):
    """IonProperty's first output is no feature, and needs whole amounts."""
    composition = Composition(formula)
    whole = Composition({each: round(1e6 * amount) for each, amount in composition.items()})
    found = [
        x for part, first in PARTS for x in part.featurize(whole if first else composition)[first:]
    ]
    return [float(f"{x:.9g}") for x in found]


def chosen_formulas():
    amounts = random.Random(0)
    symbols = [Element.from_Z(number).symbol for number in range(1, 98)]
    amounts.shuffle(symbols)
    terms = [each + amounts.choice(["", "1", "2", "0.15", "3.7"]) for each in symbols]
    return ["Pb", "Ba3Nd2Cu5O", *("".join(terms[i : i + 4]) for i in range(0, len(terms), 4))]


if __name__ == "__main__":
    rows = [
        f"{json.dumps(each)}: {json.dumps(features_of(each))}"
        for each in sys.argv[1:] or chosen_formulas()
    ]
    print("{\n" + ",\n".join(rows) + "\n}")
