/* A batch of sequences, of which one may branch from another: it then computes only its own tokens,
 * and attends to the other's before them. */
#ifndef RT_CARBON_BATCH_H
#define RT_CARBON_BATCH_H

#include "formats/buffer.h"
#include "network.h"
#include "rt/program.h"

/* What comes back for each picked row: its state, its logits, or one token's log-probability */
typedef enum yield { YIELD_STATES, YIELD_LOGITS, YIELD_CHANCES } yield;

/* The graph's inputs, all i32 */
enum {
    IN_TOKENS,
    IN_POSITIONS,
    IN_KEY_ROWS,
    IN_QUERY_OFFSETS,
    IN_KEY_OFFSETS,
    IN_PICKS,
    IN_TARGETS,
    IN_COUNT
};

/* Its sizes */
enum { SIZE_TOKENS, SIZE_KEYS, SIZE_SEQUENCES, SIZE_PICKS };

/* Set the first three, and leave the rest zero. It must stay at one address. Running out of memory
 * is sticky, and batch_run reports it. */
typedef struct batch {
    const rt_network *network;
    yield what;
    int64_t layers; /* to run; the final norm follows only the network's last */

    rt_program *program;
    buffer in[IN_COUNT], values;
} batch;

/* forward.c. `context` is a batch. */
void build_batch(rt_graph *graph, const rt_shape *sizes, const void *context);

int32_t batch_count(const batch *packed, int32_t input);

/* Adds tokens [shared, count) of a sequence, whose first `shared` are those of the sequence that
 * starts at row `trunk`. Gives the row of its token 0, as if it had them all. */
int32_t batch_add(batch *packed, const int32_t *tokens, int32_t count, int32_t shared,
                  int32_t trunk);

/* `target` is the token whose chance is wanted. Gives the pick's number. */
int32_t batch_pick(batch *packed, int32_t row, int32_t target);

/* Runs and empties the batch. The values, by pick, last until the next run, and are finite. */
rt_status batch_run(batch *packed, const float **values, rt_error *error);

void batch_free(batch *packed);

#endif
