/* A batch of sequences, of which one may branch from another: it then computes only its own tokens,
 * and attends to the other's before them. */
#ifndef RT_CARBON_BATCH_H
#define RT_CARBON_BATCH_H

#include "formats/buffer.h"
#include "llama.h"
#include "rt/program.h"

/* What comes back for each picked row: its state, its logits, or one token's log-probability */
typedef enum yield { YIELD_STATES, YIELD_LOGITS, YIELD_PROBABILITIES } yield;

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

/* Its sizes. With no branch there are no key rows, since each token is then its own key. */
enum { SIZE_TOKENS, SIZE_KEYS, SIZE_SEQUENCES, SIZE_PICKS };

/* A batch that has been started */
typedef struct queued_batch {
    rt_inbox *inbox;
    size_t inbox_bytes, tap_bytes;
    int32_t picks;
} queued_batch;

/* Set what you need of the first six, and leave the rest zero. It must stay at one address. Running
 * out of memory is sticky, and batch_start reports it. */
typedef struct batch {
    const llama *network;
    yield what;
    int32_t depth;       /* the blocks to run; the final norm follows only the network's last */
    const int32_t *taps; /* lesser depths whose states are wanted too, in rising order */
    int32_t tap_count;
    rt_work *work; /* gains the FLOPs and bytes */

    double pairs; /* of a query and a key */
    rt_program *program;
    buffer in[IN_COUNT];
    queued_batch queued[2];
    uint64_t started, finished; /* batches so far */
    const char *values;         /* of the last one that was finished */
    size_t tap_bytes;
} batch;

/* forward.c. `context` is a batch. */
void build_batch(rt_graph *graph, const rt_shape *sizes, const void *context);

int32_t batch_count(const batch *packed, int32_t input);

/* Adds tokens [shared, count) of a sequence, whose first `shared` are those of the sequence that
 * starts at row `trunk`. Gives the row of its token 0, as if it had them all. */
int32_t batch_add(batch *packed, const int32_t *tokens, int32_t count, int32_t shared,
                  int32_t trunk);

/* `target` is the token whose probability is wanted. Gives the pick's number. */
int32_t batch_pick(batch *packed, int32_t row, int32_t target);

/* Starts the batch and empties it. At most one earlier batch may be unfinished, and only if the
 * device has a queue. */
rt_status batch_start(batch *packed, rt_error *error);

/* Waits for the oldest unfinished batch. */
rt_status batch_finish(batch *packed, rt_error *error);

/* Both, when no other is unfinished */
rt_status batch_run(batch *packed, rt_error *error);

/* Whether the oldest batch should be finished now. A device with a queue is left the newest, to
 * work on while the host takes results and fills the next, unless none `has_just_started`. */
bool batch_is_due(const batch *packed, bool has_just_started);

/* A pick's values at a tap, or for `tap_count` at the full depth, from the batch that was finished
 * last. They last until the next start, and are finite. */
const float *batch_values(const batch *packed, int32_t tap, int32_t pick);

/* About how many tokens to run at once, and how many keys beyond those, by the device's speed and
 * room. `asked` is the user's number of tokens, or 0. */
typedef struct batch_limits {
    int64_t tokens, keys;
} batch_limits;
batch_limits batch_limits_for(const llama *network, int64_t asked);
extern const rt_option batch_option;

void batch_free(batch *packed);

#endif
