/* The graphs of generation. A decode step feeds each read its next token and `depth` guesses at
 * those after it. It keeps the rows whose guesses were right, so it draws what 1 to depth + 1 plain
 * steps would.
 *
 * In a large step, `depth` is only the reads' average. Those whose draft is sure of itself get more
 * rows, and those that have ended get none.
 *
 * All that one step needs of the one before stays on the device, so it can be posted before that
 * one ends. A wrong guess's key and value need no undoing: the next step writes over them. */
#ifndef RT_CFDNA_STEP_H
#define RT_CFDNA_STEP_H

#include "draft.h"

enum { MOST_DEPTH = 15 };

/* One read's part of a step's input. */
typedef struct step_input {
    uint64_t record;
    int32_t slot;                   /* −1 for padding */
    int32_t steps;                  /* so far; its position is this plus its lead */
    int32_t end;                    /* the first position that is not fed */
    int32_t prompt[LONGEST_PROMPT]; /* its next tokens, padded with zeros */
} step_input;

/* What the reads keep on the device. Without speculation, `leads` and those after it are NULL.
 */
typedef struct slot_state {
    sequence_state sequences;
    bool allow_short;
    bool takes_any_prompt;        /* token 0 too, so step_input has each plus 1; only at depth 0 */
    bool holds_acceptance;        /* right guesses are dropped at random, for --acceptance */
    const rt_stored *last_tokens; /* i32 [slots] */
    const rt_stored *leads;       /* i32 [slots]: the rows kept, beyond one a step */
    const rt_stored *stems;       /* i32 [slots]: the draft's context, less the last token */
    const rt_stored *near, *far;  /* the draft's tables */
    const rt_stored *biases;      /* [slots, BASE_COUNT]: a read's recent drift from those tables */
} slot_state;

/* Declares the state without committing it. Free `sequences` even if this fails. */
rt_status slots_declare(const rt_network *network, int64_t slots, int64_t capacity, bool speculates,
                        slot_state *state, rt_error *error);

/* As build_start, for sizes {reads} and a slot_state. */
void build_admission(rt_graph *graph, const rt_shape *sizes, const void *state);

/* For sizes {reads, depth} and a slot_state. The inputs are a step_input for each read, the
 * sampler's settings and seed, and any probability of keeping a right guess. */
void build_step(rt_graph *graph, const rt_shape *sizes, const void *state);

/* A step's outputs, as they lie in an inbox. */
typedef struct step_result {
    int32_t rows;             /* the most that a read may have */
    const int32_t *tokens;    /* [reads, rows], as drawn */
    const int32_t *last_rows; /* [reads]: the last that is kept; NULL at depth 0 */
    const int32_t *lengths;   /* [reads]: the rows that each had; NULL if each had `rows` */
    const float *logits;      /* [observed, rows, BASE_COUNT] */
    int64_t observed;         /* how many reads, from the first, the draft learns from */
} step_result;

/* The most bytes that a step of up to `reads` reads puts in an inbox. */
size_t step_result_bytes(const slot_state *state, int64_t reads, int32_t depth);
step_result step_result_at(const slot_state *state, int64_t reads, int32_t depth, const void *data);

#endif
