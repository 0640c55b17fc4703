/* rt logits: one forward pass, to compare rt with another implementation. */
#include "batch.h"
#include "driver/driver.h"
#include "formats/tokens.h"
#include "tasks.h"

#include <inttypes.h>

static const rt_option option_tokens = RT_OPTION(
    "tokens", .type = RT_OPTION_LIST, .placeholder = "ID,ID...", .help = "the whole input");

/* A row is a record, so that the text of them all is never held at once. */
typedef struct pass {
    batch packed;
    int32_t *tokens, count;
    bool has_run;
} pass;

static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    (void)error;
    *end = next->index == (uint64_t)((const pass *)context)->count;
    return RT_OK;
}

static bool admit(void *context, record *next) {
    (void)context;
    next->done = true;
    return true;
}

static rt_status advance(void *context, rt_error *error) {
    pass *state = context;
    if (state->has_run) {
        return RT_OK;
    }
    batch_add(&state->packed, state->tokens, state->count, 0, 0);
    for (int32_t row = 0; row < state->count; row++) {
        batch_pick(&state->packed, row, 0);
    }
    state->has_run = true;
    return batch_run(&state->packed, error);
}

static void format(void *context, const record *finished, buffer *text) {
    const pass *state = context;
    const size_t width = (size_t)state->packed.network->vocabulary;
    const float *logits = batch_values(&state->packed, 0, (int32_t)finished->index);
    for (size_t i = 0; i < width; i++) {
        buffer_print(text, "%.9g%c", (double)logits[i], i + 1 < width ? '\t' : '\n');
    }
}

static rt_status compute(const rt_job *job, pass *state, rt_error *error) {
    const llama *network = state->packed.network;
    const rt_setting list = rt_config_get(job->config, "logits", &option_tokens);
    if (!list.given) {
        return RT_FAIL(error, RT_ERROR_INPUT, "logits needs --tokens");
    }
    RT_TRY(tokens_from(list, network->vocabulary, &state->tokens, &state->count, error));
    if (state->count > network->positions) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: this model takes at most %" PRId64 " tokens",
                       list.origin, network->positions);
    }
    const driver_task task = {.name = "logits",
                              .unit = "rows",
                              .total = (uint64_t)state->count,
                              .window = 1,
                              .context = state,
                              .read = read_record,
                              .admit = admit,
                              .advance = advance,
                              .format = format};
    return driver_run(&task, job, error);
}

static rt_status run(const rt_network *network, const rt_job *job, rt_error *error) {
    pass state = {.packed = {.network = &network->model,
                             .what = YIELD_LOGITS,
                             .depth = (int32_t)network->model.layers}};
    const rt_status status = compute(job, &state, error);
    batch_free(&state.packed);
    free(state.tokens);
    return status;
}

const rt_task carbon_logits = {
    .size = sizeof(rt_task),
    .name = "logits",
    .summary = "print a row of logits for each input token",
    .options = (const rt_option *const[]){&option_tokens, &driver_output, NULL},
    .precision = RT_PRECISION_F32,
    .run = run,
};
