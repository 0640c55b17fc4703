/* The ops that have several kernels, and the choice among them.
 *
 * On first use at a shape, each candidate is tested against the last of its list, and those that
 * pass are timed. So a kernel runs a job only after it has been right on that very card. */
#ifndef RT_CUDA_OPERATIONS_H
#define RT_CUDA_OPERATIONS_H

#include "ops/emit.h"

enum { MOST_JOINED = 4, MOST_CANDIDATES = 16 };

/* One step, or a join of several. */
typedef struct operation {
    const char *name;
    size_t count; /* of steps */
    rt_op ops[MOST_JOINED];
    uint32_t skipped; /* a bit for each step whose output it may leave unwritten */
    /* Of a join: whether these steps feed one another as it needs. The program has `left` from the
     * first on. */
    bool (*fits)(const rt_step *const *steps, size_t left);
    /* The likeliest to win comes first. The last always suits, and its variant is negative. */
    const candidate *candidates;
} operation;

/* operations.c */

/* NULL for a step that has one kernel. */
const operation *operation_of(const rt_step *step);

/* The joins that start at the first step, the shortest first: the one after `shorter`, which may be
 * NULL, or NULL at the end. */
const operation *next_join(const operation *shorter, const rt_step *const *steps, size_t left);

/* Whether the first step can go in the launch of those that start with the second, which has the
 * same kernel. */
bool shares_launch(const rt_step *const *steps, const step_kernels *chosen);

/* Whether some entry of the list is the start of `name`. */
bool is_listed(const char *list, const char *name);

/* keys.c */

/* A bit for each axis of that input, or output, that grows with the batch. */
uint32_t input_batch_axes(const rt_step *step, int32_t input);
uint32_t output_batch_axes(const rt_step *step, int32_t output);

/* Describes all about the span that a choice depends on. Batches go by their size_class. */
void write_key(const operation *op, const span *what, char key[CHOICE_KEY_SIZE]);

/* choose.c */

/* It may wait for the device. */
rt_status choose_kernels(rt_context *context, const rt_step *const *steps, size_t count,
                         step_kernels *chosen, rt_error *error);

#endif
