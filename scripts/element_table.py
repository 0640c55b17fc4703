"""Writes models/supercon/elements.c from the tables that matminer and pymatgen ship.

Usage: python scripts/element_table.py
"""

import math
import warnings
from pathlib import Path

from matminer.featurizers.composition import ElementProperty, TMetalFraction
from matminer.utils.data import MagpieData
from pymatgen.core import Element

HEAD = """\
/* Written by scripts/element_table.py.
 *
 * The 22 properties are Magpie's (Ward, Agrawal, Choudhary and Wolverton, npj Computational
 * Materials 2, 16028, 2016), as matminer ships them (Ward et al., Computational Materials Science
 * 152, 60, 2018; BSD licence). Pauling's electronegativities are as pymatgen has them (Ong et al.,
 * Computational Materials Science 68, 314, 2013; MIT licence). The properties are, in order:
 *
%s
 */
#include "elements.h"

#include <math.h>

/* clang-format off */
const element elements[ELEMENT_COUNT] = {
"""


def in_c(number: float) -> str:
    return "NAN" if math.isnan(number) else f"{number:.15g}"


def main() -> None:
    warnings.simplefilter("ignore")
    names = ElementProperty.from_preset("magpie", impute_nan=False).features
    tables = MagpieData(impute_nan=False).all_elemental_props
    metals = TMetalFraction().magn_elem
    lines = []
    for number in range(1, 119):
        element = Element.from_Z(number)
        row = ", ".join(in_c(tables[name].get(element.symbol, math.nan)) for name in names)
        is_metal = str(element.symbol in metals).lower()
        lines.append(f'    {{"{element.symbol}", {is_metal}, {in_c(element.X)}, {{{row}}}}},\n')
    listed = "\n".join(" * " + " ".join(names[i : i + 6]) for i in range(0, len(names), 6))
    path = Path(__file__).resolve().parent.parent / "models/supercon/elements.c"
    path.write_text(HEAD % listed + "".join(lines) + "};\n/* clang-format on */\n")


if __name__ == "__main__":
    main()
