/* Autoregressive decoding with continuous batching. Each running sequence has a slot of the KV
 * cache. When it ends, a waiting sequence takes the slot. Noise is keyed by seed, record and
 * position, so a sequence's tokens do not depend on its slot or on the others. */
#ifndef RT_KIT_DECODE_H
#define RT_KIT_DECODE_H

#include "decode/sampler.h"
#include "driver/driver.h"
#include "rt/store.h"

/* The rows of one step, for a model's graph */
typedef struct decode_rows {
    rt_value tokens, slots, positions; /* [rows]; a padding row has slot −1 */
    rt_value memory_offsets;           /* [memories in use + 1]: where the rows of each start */
    int32_t longest_run;               /* for rt_cached_inputs */
    const rt_stored *const *caches;    /* for each layer */
    const rt_stored *const *memories;  /* the same, for cross-attention */
    int64_t memory_rows;
} decode_rows;

typedef struct decode_model {
    rt_device *device;
    rt_precision precision, cache_precision;
    int64_t layers, groups, head_size;
    int32_t first_token;  /* the one that the head's first column stands for */
    int32_t end_token;    /* −1 if only a sequence's limit ends it */
    int32_t noise_offset; /* a draw's noise is keyed by its input's position plus this */
    const void *context;
    /* [rows, width] */
    rt_value (*blocks)(rt_graph *graph, const decode_rows *rows, const void *context);
    /* f32 [rows, tokens that may be drawn] */
    rt_value (*head)(rt_graph *graph, rt_value x, const void *context);

    /* The rest is for a model that cross-attends to a memory, which it makes from a latent. Each
     * layer has a state of keys and values, [slots × memory_rows, 2 × groups × head_size]. `start`
     * sets their rows `places` from `latents` [sequences, latent_width]. */
    int64_t latent_width, memory_rows;
    void (*start)(rt_graph *graph, rt_value latents, int64_t memory_rows, rt_value places,
                  const rt_stored *const *memories, const void *context);
} decode_model;

/* Set the members down to `latent`. It must stay at one address until it has ended. */
typedef struct decode_sequence {
    int32_t *tokens; /* the prompt, which is not empty, with room for `limit` */
    int32_t length, limit;
    uint64_t record; /* keys its noise */
    const float *latent;

    bool *done;     /* the driver's flag; or NULL */
    int32_t cached; /* tokens that are in the KV cache */
    int32_t drawn;
    double entropy; /* the mean of the draws', before the temperature; if it is measured */
} decode_sequence;

enum { DECODE_BUFFERS = 10 };

/* Set the members down to `work`, and leave the rest zero. It must stay at one address. */
typedef struct decode_state {
    decode_model model;
    sampler sampler;
    int64_t batch; /* the most sequences that run or wait */
    bool measures_entropy;
    /* If it is over 1, each run of this many sequences has one latent, and shares its memory. They
     * must all be added to an empty batch. */
    int64_t copies;
    /* The scratch memory that the caller's own programs need beside this many slots; or NULL */
    rt_status (*measure)(const struct decode_state *state, int64_t slots, uint64_t *bytes,
                         rt_error *error);
    rt_work *work; /* counts the blocks' products and the cache's reads; or NULL */

    rt_store *store; /* NULL if the caller holds the KV cache */
    const rt_stored **caches;
    int64_t slot_count, capacity;
    bool is_short; /* more slots were wanted than fit */
    decode_sequence **slots;
    int64_t running;
    int64_t slots_used; /* none from here on has been taken since the batch was last empty */
    buffer waiting;     /* of pointers to sequences, oldest first */
    rt_program *start, *step;
    struct decode_state *self; /* the programs' context, through which they set the next */
    double block_weights;
    buffer buffers[DECODE_BUFFERS];
} decode_state;

/* Makes a KV cache of `slots` sequences of `capacity` tokens. If `may_shrink`, the slots are halved
 * until the cache and all scratch memory fit. A step does this itself when it needs to. */
rt_status decode_fit(decode_state *state, int64_t slots, int64_t capacity, bool may_shrink,
                     rt_error *error);

/* The same in a store that the caller commits, and destroys after decode_free. */
rt_status decode_declare(decode_state *state, rt_store *store, int64_t slots, int64_t capacity,
                         uint64_t *scratch, rt_error *error);

/* Queues a sequence. decode_finish then runs those that are queued, at least one, to their ends. */
void decode_add(decode_state *state, decode_sequence *next);
rt_status decode_finish(decode_state *state, rt_error *error);

/* A driver_task's `admit` and `advance`. Its context starts with a decode_state, and a record's
 * data with a decode_sequence. */
bool decode_admit(void *context, record *next);
rt_status decode_advance(void *context, rt_error *error);

void decode_free(decode_state *state);

#endif
