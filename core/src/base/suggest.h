/* "Did you mean": the nearest of some names to a mistyped one. */
#ifndef RT_BASE_SUGGEST_H
#define RT_BASE_SUGGEST_H

#include "rt/config.h"

typedef struct suggestion {
    const char *typed;
    const char *nearest; /* NULL while no name is near enough */
    size_t distance;
    char text[160];
} suggestion;

void suggestion_offer(suggestion *best, const char *name);

/* "; did you mean 'NAME'?", or "" if no name was near. */
const char *suggestion_text(suggestion *best);

/* Sets chosen[i] for each of `names`, some of which may be NULL, that is in the comma-separated
 * setting. `kind` completes the error for any other: "'x' is not KIND". */
rt_status choose_names(rt_setting list, const char *const *names, size_t count, const char *kind,
                       bool *chosen, rt_error *error);

#endif
