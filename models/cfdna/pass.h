/* The graphs of generation. A pass feeds each read its next token and `depth` guesses at those
 * after it. It keeps the rows whose guesses were right, so it draws what 1 to depth + 1 plain
 * passes would.
 *
 * In a large pass, `depth` is only the reads' average. Those whose draft is sure of itself get more
 * rows, and those that have ended get none.
 *
 * All that one pass needs of the one before stays on the device, so it can be posted before that
 * one ends. A wrong guess's key and value need no undoing: the next pass writes over them. */
#ifndef RT_CFDNA_PASS_H
#define RT_CFDNA_PASS_H

#include "draft.h"

enum { MOST_DEPTH = 15 };

/* One read in a pass. */
typedef struct feed {
    uint64_t record;
    int32_t slot;                   /* −1 for padding */
    int32_t passes;                 /* that it has had; its position is this plus its lead */
    int32_t end;                    /* the first position that is not fed */
    int32_t prompt[LONGEST_PROMPT]; /* what is left of it, and then zeros, which no prompt holds */
} feed;

/* What the reads keep on the device. All after the first are NULL in a run that never speculates.
 */
typedef struct pass_state {
    sequence_state sequences;
    bool allow_short;
    bool holds_acceptance; /* a right guess is kept only with a probability that each pass is given
                            */
    const rt_stored *last_tokens; /* i32 [slots] */
    const rt_stored *leads;       /* i32 [slots]: the rows kept, beyond one a pass */
    const rt_stored *stems;       /* i32 [slots]: the draft's context, less the last token */
    const rt_stored *near, *far;  /* the draft's tables */
    const rt_stored
        *leans; /* [slots, BASE_COUNT]: how a read's logits have lately differed from those */
} pass_state;

/* Declares the state without committing it. Free `sequences` even if this fails. */
rt_status pass_declare(const rt_network *network, int64_t slots, int64_t capacity, bool speculates,
                       pass_state *state, rt_error *error);

/* As build_start, for sizes {reads} and a pass_state. */
void build_admission(rt_graph *graph, const rt_shape *sizes, const void *state);

/* For sizes {reads, depth} and a pass_state. The inputs are the feeds, the sampler's settings
 * and seed, and any probability of keeping a right guess. */
void build_pass(rt_graph *graph, const rt_shape *sizes, const void *state);

/* A pass's outputs, as they lie in an inbox. */
typedef struct pass_result {
    int32_t rows;             /* the most that a read may have */
    const int32_t *tokens;    /* [reads, rows], as drawn */
    const int32_t *last_rows; /* [reads]: the last that is kept; NULL at depth 0 */
    const int32_t *lengths;   /* [reads]: the rows that each had; NULL if all had all */
    const float *logits;      /* [teachers, rows, BASE_COUNT] */
    int64_t teachers;         /* the first reads, enough for the draft to learn from */
} pass_result;

/* Enough for so many reads, or fewer. */
size_t pass_result_bytes(const pass_state *state, int64_t reads, int32_t depth);
pass_result pass_result_at(const pass_state *state, int64_t reads, int32_t depth, const void *data);

#endif
