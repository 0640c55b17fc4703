/* Compares two runs of a task, by the text that they write. The first run's numbers are held, and
 * the second's, which are the reference, are compared with them as they come. */
#ifndef RT_CLI_AGREEMENT_H
#define RT_CLI_AGREEMENT_H

#include "rt/rt.h"

typedef enum result_kind {
    RESULT_LOGITS,     /* a line of numbers for each token */
    RESULT_EMBEDDINGS, /* the same, after labels */
    RESULT_SCORES,     /* a table's last column */
} result_kind;

typedef struct growing {
    void *data;
    size_t count, room;
} growing;

/* It starts as zeros, but for the first two members. */
typedef struct agreement {
    result_kind kind;
    int32_t labels; /* cells that come before a line's numbers */
    bool is_reference;
    bool is_in_quotes, is_past_header; /* of this run's table, which may have a title above it */
    growing line;                      /* of char: the part that has come so far */
    growing held;                      /* of float: the first run's */
    growing reference;                 /* of float: the second's newest row, or all its scores */
    size_t used;                       /* of `held` */
    uint64_t rows;                     /* compared so far */
    double sum, worst;                 /* of the rows' distances */
    uint64_t same_tops;
} agreement;

typedef struct figure {
    const char *key, *label;
    double value;
} figure;

enum { MOST_FIGURES = 3 };

/* An observer's `write`, for an agreement. */
rt_status agreement_write(void *context, const void *data, size_t bytes, rt_error *error);

/* After both runs, of which the first gave some results. Figures past the last are left as they
 * were. */
rt_status agreement_conclude(agreement *state, figure figures[MOST_FIGURES], rt_error *error);

void agreement_free(agreement *state);

#endif
