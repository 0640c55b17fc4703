/* rt score for variants. */
#include "driver/driver.h"
#include "driver/skips.h"
#include "scorer.h"
#include "variants/annotate.h"
#include "windows.h"

#include <inttypes.h>

static const rt_option option_method =
    RT_OPTION("method", .type = RT_OPTION_WORD, .fallback = "displacement",
              .words = "displacement|likelihood",
              .help = "how far the state moves, or log p(reference) - log p(variant)");
static const rt_option option_window =
    RT_OPTION("window_size", .type = RT_OPTION_INTEGER, .placeholder = "BASES", .fallback = "12288",
              .least = 6, .most = 1 << 20, .help = "what the model sees round a variant");
static const rt_option option_layer = RT_OPTION(
    "layer", .type = RT_OPTION_INTEGER, .placeholder = "N", .fallback = "auto", .words = "auto",
    .least = -1, .most = 1024,
    .help = "the blocks that the state has been through; auto is 20, or all if there are fewer");
static const rt_option option_radius = RT_OPTION(
    "radius", .type = RT_OPTION_INTEGER, .placeholder = "TOKENS", .fallback = "8", .least = 0,
    .most = 1 << 20, .help = "the state is the mean of this many on each side");
static const rt_option option_batch = RT_OPTION(
    "batch", .type = RT_OPTION_INTEGER, .placeholder = "TOKENS", .fallback = "auto",
    .words = "auto", .least = 1, .most = 1 << 20, .help = "about the most tokens to run at once");

enum {
    USUAL_LAYER = 20,
    WINDOW = 1024 /* records in the driver's care at once */,
    MOST_HELD_BYTES = 64 << 20
};

typedef struct job_state {
    calls input;
    scorer scores;
    annotation output;
    buffer header;
    size_t held_bytes; /* a line with many samples is long */
} job_state;

static size_t bytes_of(const call *held) {
    return held->line.fields[VCF_REST] != NULL ? strlen(held->line.fields[VCF_REST]) : 0;
}

static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    job_state *state = context;
    call *made = next->data;
    const rt_status status = calls_read(&state->input, made, error);
    if (status != RT_OK) {
        call_free(made);
        return status;
    }
    *end = made->line.fields[0] == NULL;
    state->held_bytes += bytes_of(made);
    for (int32_t i = 0; i < made->count; i++) {
        if (made->alleles[i].reason == SKIP_NONE) {
            scorer_submit(&state->scores, &made->alleles[i]);
        }
    }
    return RT_OK;
}

static bool is_full(void *context) {
    const job_state *state = context;
    return state->scores.waiting_count >= WINDOW || state->held_bytes >= MOST_HELD_BYTES;
}

static rt_status advance(void *context, rt_error *error) {
    return scorer_advance(&((job_state *)context)->scores, error);
}

static rt_status check(void *context, record *pending, rt_error *error) {
    (void)context;
    (void)error;
    const call *own = pending->data;
    pending->done = true;
    for (int32_t i = 0; i < own->count; i++) {
        pending->done =
            pending->done && (own->alleles[i].is_scored || own->alleles[i].reason != SKIP_NONE);
    }
    return RT_OK;
}

static void format(void *context, const record *finished, buffer *text) {
    annotate_call(&((job_state *)context)->output, finished->data, text);
}

static void release(void *context, record *finished) {
    ((job_state *)context)->held_bytes -= bytes_of(finished->data);
    call_free(finished->data);
}

static rt_status conclude(void *context, rt_error *error) {
    return calls_conclude(&((job_state *)context)->input, error);
}

static rt_setting setting_of(const rt_job *job, const rt_option *option) {
    return rt_config_get(job->config, "score", option);
}

static rt_status read_settings(const rt_network *network, const rt_job *job, scorer *scores,
                               rt_error *error) {
    const rt_setting window = setting_of(job, &option_window);
    const rt_setting layer = setting_of(job, &option_layer);
    const rt_setting budget = setting_of(job, &option_batch);
    if (network->dna_start < 0) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "this Llama model has no dna_config.json, so rt knows no tokens for DNA");
    }
    if (window_token_count((int32_t)window.integer) > network->positions) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: this model takes at most %" PRId64 " bases",
                       window.given ? window.origin : "--window-size",
                       (network->positions - 2) * WORD_SIZE);
    }
    if (layer.integer > network->layers) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: this model has %" PRId64 " blocks", layer.origin,
                       network->layers);
    }
    const bool is_likelihood = setting_of(job, &option_method).word == 1;
    const int64_t wanted = layer.word >= 0 ? USUAL_LAYER : layer.integer;
    const int64_t layers =
        is_likelihood || wanted < 0 || wanted > network->layers ? network->layers : wanted;
    *scores = (scorer){.packed = {.network = network,
                                  .what = is_likelihood ? YIELD_CHANCES : YIELD_STATES,
                                  .layers = layers},
                       .size = (int32_t)window.integer,
                       .radius = (int32_t)setting_of(job, &option_radius).integer,
                       .budget = budget.word < 0 ? budget.integer
                                                 : 8 * rt_device_best_rows(network->device)};
    return RT_OK;
}

static rt_status score(const rt_network *network, const rt_job *job, job_state *state,
                       rt_error *error) {
    scorer *scores = &state->scores;
    RT_TRY(read_settings(network, job, scores, error));
    RT_TRY(calls_open(&state->input, job, "score", error));
    scores->genome = state->input.genome;
    char meaning[256];
    if (scores->packed.what == YIELD_CHANCES) {
        state->output.method = "likelihood";
        snprintf(
            meaning, sizeof meaning,
            "likelihood: log p(reference) - log p(variant) over %d bases; not for clinical use",
            scores->size);
    } else {
        state->output.method = "displacement";
        snprintf(meaning, sizeof meaning,
                 "displacement: how far the model's state moves, at layer %" PRId64
                 ", radius %d, in %d bases; not for clinical use",
                 scores->packed.layers, scores->radius, scores->size);
    }
    RT_TRY(annotate_start(&state->output, &state->input, job, "score", meaning, &state->header,
                          error));
    job->work->batch = scores->budget;
    const driver_task task = {.name = "score",
                              .unit = "records",
                              .header = state->header.data,
                              .record_size = sizeof(call),
                              .window = WINDOW,
                              .context = state,
                              .read = read_record,
                              .is_full = is_full,
                              .advance = advance,
                              .check = check,
                              .format = format,
                              .release = release,
                              .conclude = conclude};
    return driver_run(&task, job, error);
}

static rt_status run(const rt_network *network, const rt_job *job, rt_error *error) {
    job_state state = {.held_bytes = 0};
    const rt_status status = score(network, job, &state, error);
    scorer_free(&state.scores);
    calls_close(&state.input);
    buffer_free(&state.header);
    return status;
}

const rt_task carbon_score = {
    .size = sizeof(rt_task),
    .name = "score",
    .summary = "score variants against a reference",
    .options = (const rt_option *const[]){&calls_vcf, &calls_variant, &calls_fasta, &calls_contigs,
                                          &calls_left_align, &option_method, &option_window,
                                          &option_layer, &option_radius, &driver_output,
                                          &annotate_format, &option_batch, &skips_strict, NULL},
    .precision = RT_PRECISION_F32,
    .run = run,
};
