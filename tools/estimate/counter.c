#include "estimate/counter.h"

#include <stdlib.h>

struct rt_executable {
    op_use *steps;
    size_t count;
    double weight_bytes;
    tally fixed[]; /* for each machine: the steps whose cost is the same in every run */
};

static counter *counter_of(rt_context *context) { return (counter *)context; }

/* The planner's questions */

#define ASK(context, question, otherwise, ...)                                                     \
    (counter_of(context)->imitated->question != NULL                                               \
         ? counter_of(context)->imitated->question(counter_of(context)->context, __VA_ARGS__)      \
         : (otherwise))

static bool accepts(rt_context *context, const rt_step *step) {
    return ASK(context, accepts, false, step);
}

static bool narrows(rt_context *context, const rt_step *step) {
    return ASK(context, narrows, false, step);
}

/* The planner asks this once of every step. */
static uint64_t workspace_bytes(rt_context *context, const rt_step *step) {
    counter_of(context)->host.planned_steps++;
    return ASK(context, workspace_bytes, 0, step);
}

static uint64_t packed_bytes(rt_context *context, const rt_matrix *matrix) {
    return ASK(context, packed_bytes, 0, matrix);
}

static uint64_t cache_bytes(rt_context *context, const rt_shape *shape, rt_dtype dtype) {
    return ASK(context, cache_bytes, 0, shape, dtype);
}

static int64_t bucket(rt_context *context, int64_t rows) {
    return ASK(context, bucket, rows, rows);
}

/* Memory */

static rt_status allocate(rt_context *context, uint64_t bytes, rt_buffer **buffer,
                          rt_error *error) {
    (void)context;
    (void)bytes;
    *buffer = malloc(1);
    return *buffer != NULL ? RT_OK : RT_FAIL_MEMORY(error);
}

static void release(rt_context *context, rt_buffer *buffer) {
    (void)context;
    free(buffer);
}

static rt_status pack(rt_context *context, const rt_matrix *matrix, rt_buffer *buffer,
                      uint64_t offset, rt_error *error) {
    (void)buffer;
    (void)offset;
    (void)error;
    uint64_t *largest = &counter_of(context)->largest_matrix;
    const uint64_t count = (uint64_t)(matrix->outputs * matrix->inputs);
    *largest = count > *largest ? count : *largest;
    return RT_OK;
}

static rt_status write_buffer(rt_context *context, rt_buffer *buffer, uint64_t offset,
                              const void *data, size_t bytes, rt_error *error) {
    counter *counts = counter_of(context);
    counts->host.copied_bytes += (double)bytes;
    return indices_keep(&counts->inputs, buffer, offset, data, bytes) ? RT_OK
                                                                      : RT_FAIL_MEMORY(error);
}

static rt_status read_buffer(rt_context *context, rt_buffer *buffer, uint64_t offset, void *data,
                             size_t bytes, rt_error *error) {
    (void)buffer;
    (void)offset;
    (void)error;
    counter_of(context)->host.copied_bytes += (double)bytes;
    memset(data, 0, bytes);
    return RT_OK;
}

/* Programs */

static bool varies(const op_use *use) { return op_find(use->step.op)->is_attention; }

static void tally_for_all(const counter *counts, tally *sums, const rt_executable *program,
                          const op_use *use, const op_reach *reach) {
    const neighbours steps = {use > program->steps ? use - 1 : NULL, use,
                              use + 1 < program->steps + program->count ? use + 1 : NULL};
    for (size_t i = 0; i < counts->machine_count; i++) {
        tally_step(&sums[i], &counts->machines[i], steps, reach, program->weight_bytes);
    }
}

static void discard(rt_context *context, rt_executable *executable) {
    (void)context;
    free(executable->steps);
    free(executable);
}

static rt_status compile(rt_context *context, const rt_step *const *steps, size_t count,
                         rt_executable **executable, rt_error *error) {
    const counter *counts = counter_of(context);
    rt_executable *program = calloc(1, sizeof *program + counts->machine_count * sizeof(tally));
    if (program == NULL || (program->steps = calloc(count + 1, sizeof *program->steps)) == NULL) {
        free(program);
        return RT_FAIL_MEMORY(error);
    }
    program->count = count;
    for (size_t at = 0; at < count; at++) {
        program->steps[at] = op_use_of(steps[at]);
        program->weight_bytes +=
            op_cost_of(&program->steps[at], &(op_reach){0}).bytes[HOME_WEIGHTS];
    }
    for (const op_use *use = program->steps; use < program->steps + count; use++) {
        if (!varies(use)) {
            tally_for_all(counts, program->fixed, program, use, NULL);
        }
    }
    *executable = program;
    return RT_OK;
}

static bool is_same_view(const rt_tensor *a, const rt_tensor *b) {
    return a->buffer == b->buffer && a->offset == b->offset && a->stride[0] == b->stride[0];
}

/* As from one layer to the next. */
static bool has_same_reach(const op_use *steps, size_t earlier, size_t at) {
    const rt_step *a = &steps[earlier].step;
    const rt_step *b = &steps[at].step;
    bool is_same =
        a->op == b->op && a->attributes.attention.causal == b->attributes.attention.causal;
    for (int32_t i = 0; is_same && i < RT_MAX_INPUTS; i++) {
        is_same = rt_shape_equal(&a->inputs[i].shape, &b->inputs[i].shape);
    }
    for (int32_t i = OP_REACH_INPUT; is_same && i <= OP_REACH_INPUT + 1; i++) {
        is_same = is_same_view(&a->inputs[i], &b->inputs[i]) &&
                  indices_writer(steps + earlier, at - earlier, &b->inputs[i]) == at - earlier;
    }
    return is_same;
}

static rt_status find_reach(const counter *counts, const op_use *steps, size_t at, op_reach *reach,
                            rt_error *error) {
    int32_t *first = indices_of(&counts->inputs, steps, at, OP_REACH_INPUT);
    int32_t *second = indices_of(&counts->inputs, steps, at, OP_REACH_INPUT + 1);
    const bool has_memory = first != NULL && second != NULL;
    if (has_memory) {
        *reach = op_reach_of(&steps[at].step, first, second);
    }
    free(first);
    free(second);
    return has_memory ? RT_OK : RT_FAIL_MEMORY(error);
}

static rt_status run(rt_context *context, rt_executable *executable, rt_error *error) {
    counter *counts = counter_of(context);
    const op_use *steps = executable->steps;
    counts->host.runs++;
    for (size_t i = 0; i < counts->machine_count; i++) {
        tally_add(&counts->tallies[i], &executable->fixed[i], 1);
    }
    op_reach reach = {0};
    for (size_t at = 0, last = SIZE_MAX; at < executable->count; at++) {
        if (varies(&steps[at])) {
            RT_TRY(last != SIZE_MAX && has_same_reach(steps, last, at)
                       ? RT_OK
                       : find_reach(counts, steps, at, &reach, error));
            tally_for_all(counts, counts->tallies, executable, &steps[at], &reach);
            last = at;
        }
    }
    indices_clear(&counts->inputs);
    return RT_OK;
}

/* Opening */

static rt_status open_device(const rt_device_request *request, rt_context **context,
                             rt_error *error) {
    (void)request;
    (void)context;
    (void)error;
    return RT_OK;
}

static void close_device(rt_context *context) { indices_clear(&counter_of(context)->inputs); }

static const rt_backend backend = {
    .size = sizeof backend,
    .open = open_device,
    .close = close_device,
    .allocate = allocate,
    .release = release,
    .write = write_buffer,
    .read = read_buffer,
    .compile = compile,
    .run = run,
    .discard = discard,
    .accepts = accepts,
    .workspace_bytes = workspace_bytes,
    .packed_bytes = packed_bytes,
    .pack = pack,
    .cache_bytes = cache_bytes,
    .bucket = bucket,
    .narrows = narrows,
};

rt_status counter_open(counter *counts, const rt_device *like, const char *name,
                       const rt_device_info *info, rt_device **device, rt_error *error) {
    const rt_device_request request = {
        .size = sizeof request, .threads = like->threads, .observer = like->observer};
    RT_TRY(device_open(name, &backend, &request, info, device, error));
    (*device)->context = (rt_context *)counts;
    (*device)->is_dry = true;
    memcpy((*device)->forced, like->forced, sizeof like->forced);
    return RT_OK;
}
