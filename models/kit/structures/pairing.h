/* Which residue of a predicted chain stands for each residue of a true one. */
#ifndef RT_KIT_PAIRING_H
#define RT_KIT_PAIRING_H

#include "structures/chains.h"

/* In all of these, `places` has an item for each true residue: its index in the prediction, or −1.
 */

/* For chains with no differing base: in order, by number, or by the only shift of the numbers that
 * finds every true residue. */
bool pair_exactly(const chain *predicted, const chain *truth, int32_t *places);

typedef struct pairing {
    int32_t paired, differing; /* residues, and those of them with another base */
    int32_t score;             /* as an alignment's; higher is better */
} pairing;

/* Exactly, if that pairs all of either chain. Else by number, as US-align's -TMscore 1 does, or by
 * aligning the sequences, as its -TMscore 5 does, whichever scores higher. None is paired if the
 * chains are too unlike to be one molecule, or if two alignments are equally good. */
rt_status pair_residues(const chain *predicted, const chain *truth, int32_t *places,
                        pairing *result, rt_error *error);

/* Whether the pairing shows by itself that the chains are one molecule, when no id says so. A few
 * equal bases are found in any long chain. */
bool pairing_is_convincing(pairing of, const chain *predicted, const chain *truth);

#endif
