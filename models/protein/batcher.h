/* Packs passes into batches by a budget of tokens, and runs them. */
#ifndef RT_PROTEIN_BATCHER_H
#define RT_PROTEIN_BATCHER_H

#include "forward.h"
#include "passes.h"

typedef struct batcher batcher;

/* A task that uses a batcher lists this among its options. */
extern const rt_option batcher_budget;

/* `asked` must outlive it. It adds what it does to job->work. */
rt_status batcher_open(const wanted *asked, const rt_job *job, const char *task, batcher **made,
                       rt_error *error);

/* Release every pass first. */
void batcher_close(batcher *batches);

int64_t batcher_tokens(const batcher *batches);

rt_status batcher_submit(batcher *batches, pass_input in, pass **submitted, rt_error *error);
void batcher_release(batcher *batches, pass *submitted);

/* Whether enough is waiting to fill the next batches, or results take enough memory. */
bool batcher_is_full(const batcher *batches);

/* Starts a batch with the oldest pass that waits. On a device that works by itself, it then
 * finishes the batch before; on others, this one. */
rt_status batcher_advance(batcher *batches, rt_error *error);

#endif
