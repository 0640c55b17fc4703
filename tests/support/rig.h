/* What the C tests share: an opened device, seeded numbers, and running one graph. */
#ifndef RT_TESTS_RIG_H
#define RT_TESTS_RIG_H

#include "rt/ops.h"
#include "rt/program.h"
#include "rt/rt.h"
#include "rt/store.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

extern rt_error last_error;

/* Fails the test, with last_error's message, unless the call succeeds. */
#define CHECK(call) check_status(call, __FILE__, __LINE__)
void check_status(rt_status status, const char *file, int line);

/* Fails the test unless the call fails with this status and these words in its message. */
#define CHECK_FAILS(call, status, words) check_failure(call, status, words, __FILE__, __LINE__)
void check_failure(rt_status status, rt_status expected, const char *words, const char *file,
                   int line);

/* From "section.key=value" strings, ending in NULL. */
rt_config *config_of(const char *const *settings);
#define SETTINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct rig {
    rt_runtime *runtime;
    rt_device *device;
    char notes[4096]; /* every message so far, a line each */
} rig;

rt_status rig_open(rig *made, const char *const *settings);
void rig_close(rig *opened);

/* The device that the command line's settings choose, for rig_main's tests. */
extern rig shared;

bool rig_is_cpu(void);

/* Runs tests on `shared`. If this machine lacks the device, it gives CTest's code for a skip. */
int rig_main(char **arguments, const struct CMUnitTest *tests, size_t count);

/* Memory and stores that last until rig_forget, which rig_main calls after each test. */
void *kept(int64_t count, size_t size);
rt_store *kept_store(const rig *on);
void rig_forget(void);

uint32_t random_below(uint32_t limit);
float *random_floats(int64_t count); /* in [−1, 1) */

/* A graph being built. `given` declares an input and records its contents. */
typedef struct trial {
    rt_graph *graph;
    rt_source inputs[RT_MAX_INPUTS];
    size_t count;
} trial;

rt_value given(trial *test, const void *data, rt_dtype dtype, rt_shape shape);
rt_value given_floats(trial *test, const float *data, rt_shape shape);
rt_value given_integers(trial *test, const int32_t *data, rt_shape shape);

/* Builds the graph, runs it, and gives `count` four-byte elements of the value that `build`
 * returns. */
typedef rt_value trial_builder(trial *test, const void *context);
rt_status trial_try(const rig *on, trial_builder *build, const void *context, int64_t count,
                    void **result);
void *trial_run(const rig *on, trial_builder *build, const void *context, int64_t count);

/* Each element must be within tolerance × max(1, |expected|). */
#define CHECK_CLOSE(found, expected, count, tolerance)                                             \
    check_close(found, expected, count, tolerance, __FILE__, __LINE__)
void check_close(const float *found, const double *expected, int64_t count, double tolerance,
                 const char *file, int line);

/* Rounds to eight significant bits by arithmetic, independently of rt_bf16_round. */
double as_bf16(double value);

double activated(double x, rt_activation activation);

/* In place. */
void softmax_of(double *values, int64_t count);

/* A rope table [positions, size] of random angles, and one head turned by a row of it. */
float *random_table(int64_t positions, int64_t size);
void turn_head(const float *x, const float *row, int64_t size, double *turned);

#endif
