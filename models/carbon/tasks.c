/* Carbon's options for the kit's `embed` and `logits`, and its standard inputs for `rt bench`. */
#include "tasks.h"

#include "driver/driver.h"
#include "driver/standard_input.h"
#include "forward.h"
#include "results/embeddings.h"
#include "tokens/tasks.h"
#include "windows.h"

static const rt_option option_layers = RT_OPTION(
    "layers", .type = RT_OPTION_LIST, .placeholder = "N[,N...]",
    .help = "0 is the embedding, and -1 the last layer; by default 20, or the last of fewer");
static const rt_option option_locus =
    RT_OPTION("locus", .type = RT_OPTION_INTEGER, .placeholder = "POS", .least = 1,
              .most = FASTA_MOST_LETTERS,
              .help = "take the mean round this base, counted from 1, and not over all rows");
static const rt_option option_tokens = RT_OPTION(
    "tokens", .type = RT_OPTION_LIST, .placeholder = "ID,ID...", .help = "the whole input");

typedef struct pooler {
    pooling how;
    int64_t locus, width;
    double *sum;
} pooler;

/* The mean is GenoLeWM's state. */
static void pool(void *context, const float *rows, int32_t count, float *mean) {
    const pooler *state = context;
    const row_span span = window_pooled_rows(state->how, state->locus, (count - 2) * WORD_SIZE);
    sum_rows(rows + span.first * state->width, span.end - span.first, state->width, state->sum);
    state_from_sum(state->how, span.end - span.first, state->width, state->sum);
    for (int64_t i = 0; i < state->width; i++) {
        mean[i] = (float)state->sum[i];
    }
}

static rt_status embed(const rt_network *network, const rt_job *job, rt_error *error) {
    const llama *model = &network->model;
    const rt_setting include = job_setting(job, "include");
    const rt_setting mode = job_setting(job, "state");
    const rt_setting budget = job_setting(job, "batch");
    RT_TRY(llama_require_dna(model, error));
    if ((include.integer & 1 << KIND_CONTACTS) != 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: a model of DNA has no contacts", include.origin);
    }
    char usual_layer[16];
    snprintf(usual_layer, sizeof usual_layer, "%d", llama_usual_depth(model));
    pooler state = {{mode.given ? (state_mode)mode.word : STATE_RAW,
                     (int32_t)job_setting(job, "radius").integer},
                    job_setting(job, "locus").integer - 1,
                    model->width,
                    calloc((size_t)model->width, sizeof(double))};
    embed_settings settings = {
        .kinds = (uint32_t)include.integer,
        .layers = job_setting(job, "layers"),
        .budget = batch_limits_for(model, budget.word < 0 ? budget.integer : 0).tokens,
        .token_cost = (int64_t)llama_cost(model, 1) - 1,
        .pooling = {pool, &state},
        .locus = state.locus + 1};
    settings.layers.text = settings.layers.given ? settings.layers.text : usual_layer;
    const rt_status status = state.sum != NULL
                                 ? embed_run_with(kit_network_of(network), &settings, job, error)
                                 : RT_FAIL_MEMORY(error);
    free(state.sum);
    return status;
}

static rt_status logits(const rt_network *network, const rt_job *job, rt_error *error) {
    const rt_setting list = job_setting(job, "tokens");
    return list.given ? logits_of_tokens(kit_network_of(network), list, job, error)
                      : RT_FAIL(error, RT_ERROR_INPUT, "logits needs --tokens");
}

static int64_t fitting(const llama *model, int64_t tokens) {
    return tokens < model->positions ? tokens : model->positions;
}

static rt_status embed_benchmark(const rt_network *network, const rt_benchmark_input *to,
                                 rt_error *error) {
    const llama *model = &network->model;
    return standard_give_dna(to, "input", standard_count(model->device, 4),
                             (fitting(model, 514) - 2) * WORD_SIZE, error);
}

static rt_status logits_benchmark(const rt_network *network, const rt_benchmark_input *to,
                                  rt_error *error) {
    const llama *model = &network->model;
    return standard_give_tokens(to, fitting(model, 64), model->vocabulary, error);
}

rt_status carbon_generate_input(const rt_network *network, const rt_benchmark_input *to,
                                rt_error *error) {
    return to->is_given(to, "prompts")
               ? RT_OK
               : standard_give_number(to, "count", standard_count(network->model.device, 4), error);
}

const rt_task carbon_embed = {
    .size = sizeof(rt_task),
    .name = "embed",
    .summary = "turn DNA into vectors",
    .options = (const rt_option *const[]){&embed_input, &driver_output, &embeddings_format,
                                          &embeddings_include, &option_layers, &option_locus,
                                          &window_radius, &window_state, &ids_option, &batch_option,
                                          &skips_strict, DRIVER_LONG_JOB, NULL},
    .precision = RT_PRECISION_BF16,
    .benchmark_input = embed_benchmark,
    .run = embed,
};

const rt_task carbon_logits = {
    .size = sizeof(rt_task),
    .name = "logits",
    .summary = "print a row of logits for each input token",
    .options = (const rt_option *const[]){&option_tokens, &driver_output, NULL},
    .precision = RT_PRECISION_F32,
    .benchmark_input = logits_benchmark,
    .run = logits,
};
