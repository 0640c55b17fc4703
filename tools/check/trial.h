/* What the conformance cases stand on: seeded numbers, running one graph, and comparing results.
 * A failure leaves the case by longjmp, so a case allocates only through `kept` and the functions
 * beside it. */
#ifndef RT_CHECK_TRIAL_H
#define RT_CHECK_TRIAL_H

#include "base/support.h"
#include "rt/ops.h"
#include "rt/program.h"
#include "rt/store.h"

typedef struct keepsake {
    void *object;
    void (*release)(void *object);
} keepsake;

typedef struct checker {
    rt_device *device;
    void (*escape)(void); /* never returns */
    rt_error error;
    uint64_t random;
    int64_t cases;
    char inputs[512]; /* the shapes of the last graph's */
    LIST(keepsake) kept;
} checker;

/* The checker that this thread's cases use. */
extern _Thread_local checker *checking;

RT_PRINTF(1, 2) _Noreturn void check_fail(const char *format, ...);
#define MUST(call) check_status(call)
void check_status(rt_status status);

bool has_precision(rt_precision precision);
bool has_cache_precision(rt_precision precision);

/* These last until `forget`. Memory starts as zeros. */
void *kept(int64_t count, size_t size);
rt_store *kept_store(void);
rt_program *kept_program(rt_graph_builder builder, const void *context);
rt_inbox *kept_inbox(size_t bytes);
void forget(void);

uint32_t random_below(uint32_t limit);
float *random_floats(int64_t count); /* in [−1, 1) */

/* A graph being built. `given` declares an input and records its contents. */
typedef struct trial {
    rt_graph *graph;
    rt_source inputs[RT_MAX_INPUTS];
    rt_dtype dtypes[RT_MAX_INPUTS];
    bool are_offsets[RT_MAX_INPUTS];
    size_t count;
} trial;

/* NULL data gives RT_NONE. */
rt_value given(trial *test, const void *data, rt_dtype dtype, rt_shape shape);
rt_value given_floats(trial *test, const float *data, rt_shape shape);
rt_value given_integers(trial *test, const int32_t *data, rt_shape shape);
rt_value given_offsets(trial *test, const int32_t *data, rt_shape shape);

/* Builds the graph, runs it, and gives `count` four-byte elements of the value that `build`
 * returns. An earlier run on other inputs, with floats reversed, offsets 0 and other integers −1,
 * shows whether the backend took anything for a constant. `build` must not fail. */
typedef rt_value trial_builder(trial *test, const void *context);
rt_status trial_try(trial_builder *build, const void *context, int64_t count, void **result);
void *trial_run(trial_builder *build, const void *context, int64_t count);

/* The same for an op with several results, of which `build` returns the first. Each target's
 * `bytes` is given, and its `data` is set. */
void trial_run_each(trial_builder *build, const void *context, rt_target *results, size_t count);

/* Each element must be within tolerance × max(1, |expected|). */
void check_close(const float *found, const double *expected, int64_t count, double tolerance);
void check_integers(const int32_t *found, const int32_t *expected, int64_t count);

#endif
