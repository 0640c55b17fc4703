/* Carbon's options for the kit's `embed` and `logits`, and its standard inputs for `rt bench`. */
#include "tasks.h"

#include "driver/driver.h"
#include "driver/standard_input.h"
#include "results/embeddings.h"
#include "scoring.h"
#include "tokens/tasks.h"

static const rt_option option_layers = RT_OPTION(
    "layers", .type = RT_OPTION_LIST, .placeholder = "N[,N...]",
    .help = "0 is the embedding, and -1 the last layer; by default 20, or the last of fewer");
static const rt_option option_locus =
    RT_OPTION("locus", .type = RT_OPTION_INTEGER, .placeholder = "POS", .least = 1,
              .most = FASTA_MOST_LETTERS,
              .help = "take the mean round this base, counted from 1, and not over all rows");
static const rt_option option_tokens = RT_OPTION(
    "tokens", .type = RT_OPTION_LIST, .placeholder = "ID,ID...", .help = "the whole input");

/* These get `score`'s defaults only with tiles, so that other jobs keep their identity. */
static const rt_option option_windows =
    RT_OPTION("windows", .type = RT_OPTION_WORD, .words = "tiled",
              .help = "encode a whole reference, by the fixed windows of 'rt score'");
static const rt_option option_window_size =
    RT_OPTION("window_size", .type = RT_OPTION_INTEGER, .placeholder = "BASES", .least = 6,
              .most = 1 << 20, .help = "of tiled windows; by default 12288");
static const rt_option option_cache_size =
    RT_OPTION("cache_size", .type = RT_OPTION_BYTES, .placeholder = "SIZE",
              .help = "the most that the variant cache may take; by default 10G");
#define TILE_OPTIONS &option_window_size, &tiles_overlap, &scoring_cache, &option_cache_size

static rt_status refuse_tile_options(const rt_job *job, rt_error *error) {
    for (const rt_option *const *each = (const rt_option *const[]){TILE_OPTIONS, NULL};
         *each != NULL; each++) {
        const rt_setting setting = job_setting(job, (*each)->key);
        if (setting.given) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s: this goes with --windows tiled",
                           setting.origin);
        }
    }
    return RT_OK;
}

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
    rt_setting layers = job_setting(job, "layers");
    layers.text = layers.given ? layers.text : usual_layer;
    if (tiles_are_asked(job)) {
        return carbon_embed_tiles(model, (uint32_t)include.integer, layers, job, error);
    }
    RT_TRY(refuse_tile_options(job, error));
    pooler state = {{mode.given ? (state_mode)mode.word : STATE_RAW,
                     (int32_t)job_setting(job, "radius").integer},
                    job_setting(job, "locus").integer - 1,
                    model->width,
                    calloc((size_t)model->width, sizeof(double))};
    embed_settings settings = {
        .kinds = (uint32_t)include.integer,
        .layers = layers,
        .budget = batch_limits_for(model, budget.word < 0 ? budget.integer : 0).tokens,
        .token_cost = (int64_t)llama_cost(model, 1) - 1,
        .pooling = {pool, &state},
        .locus = state.locus + 1};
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
    enum { BASES_OF_TWO_TILES = 22530 };
    return to->is_given(to, option_windows.key)
               ? standard_give_dna(to, "input", 1,
                                   standard_count(model->device, 1) * BASES_OF_TWO_TILES, error)
               : standard_give_dna(to, "input", standard_count(model->device, 4),
                                   (fitting(model, 514) - 2) * WORD_SIZE, error);
}

/* The variant cache serves only the precision that filled it, so that is `score`'s. */
static rt_precision embed_precision(const rt_config *config, const rt_checkpoint *checkpoint) {
    (void)checkpoint;
    return rt_config_get(config, "embed", &scoring_cache).given ? carbon_score.precision
                                                                : carbon_embed.precision;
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
                                          &window_radius, &window_state, &option_windows,
                                          TILE_OPTIONS, &ids_option, &batch_option, &skips_strict,
                                          DRIVER_LONG_JOB, NULL},
    .precision = RT_PRECISION_BF16,
    .benchmark_input = embed_benchmark,
    .precision_for = embed_precision,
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
