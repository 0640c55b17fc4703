/* Mutants as people write them: A24G, A24G:L30P, p.Ala24Gly, p.[A24G;L30P], A24= and WT. */
#ifndef RT_PROTEIN_NOTATION_H
#define RT_PROTEIN_NOTATION_H

#include <stdbool.h>
#include <stdint.h>

typedef struct written_change {
    char from, to; /* upper-case letters; `to` is '*' for a stop */
    int64_t position;
} written_change;

/* Whether the whole cell is substitutions; that, or the wild type; or any of those or the like,
 * such as K2del. */
bool notation_has_changes(const char *cell);
bool notation_is_valid(const char *cell);
bool notation_may_be_mutant(const char *cell);

/* Takes the next change of a valid cell. False at its end. */
bool notation_next(const char **cursor, written_change *change);

#endif
