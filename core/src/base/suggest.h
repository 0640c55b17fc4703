/* "Did you mean": the nearest of some names to a mistyped one. */
#ifndef RT_BASE_SUGGEST_H
#define RT_BASE_SUGGEST_H

#include <stddef.h>

typedef struct suggestion {
    const char *typed;
    const char *nearest; /* NULL while no name is near enough */
    size_t distance;
    char text[160];
} suggestion;

void suggestion_offer(suggestion *best, const char *name);

/* "; did you mean 'NAME'?", or "" if no name was near. */
const char *suggestion_text(suggestion *best);

#endif
