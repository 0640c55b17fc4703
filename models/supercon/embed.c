/* rt embed: each material's latent, or another of the network's vectors. */
#include "context.h"
#include "results/embeddings.h"

/* The words are in the order of `part`, and then the features. */
static const rt_option option_part =
    RT_OPTION("part", .type = RT_OPTION_WORD, .fallback = "latent",
              .words = "latent|log_variance|tc|magpie|skip|stoich|features",
              .help = "which vector; features are the formula's own, and need no network");

typedef struct entry {
    material given;
    buffer id;
    float values[];
} entry;

typedef struct embedder {
    task_context shared;
    bool renames; /* repeated formulas, unless they come from memory and return there */
    part which;
    embeddings output;
} embedder;

static void release(void *context, record *finished) {
    (void)context;
    buffer_free(&((entry *)finished->data)->id);
}

static const char *id_of(const record *given) { return ((const entry *)given->data)->id.data; }

static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    embedder *state = context;
    material_table *from = &state->shared.table;
    entry *item = next->data;
    table_row row;
    do {
        RT_TRY(materials_read(from, &row, &item->given, error));
        *end = row.text == NULL;
    } while (!*end && item->given.formula.count == 0);
    if (*end) {
        return RT_OK;
    }
    next->origin = source_origin(from->source, row.line);
    buffer_add(&item->id, from->written.data, from->written.size);
    rt_status status = item->id.failed ? RT_FAIL_MEMORY(error) : RT_OK;
    if (status == RT_OK && state->renames) {
        status = ids_claim(&from->seen, &item->id, row.line, from->source, from->skipped.observer,
                           error);
    }
    if (status != RT_OK) {
        release(state, next);
    }
    return status;
}

static rt_status advance(void *context, rt_error *error) {
    embedder *state = context;
    task_context *shared = &state->shared;
    const int64_t width = state->output.width;
    if (state->which != PART_COUNT) {
        RT_TRY(runner_encode(&shared->model, shared->count, state->which, shared->model.vectors,
                             error));
    }
    for (int64_t i = 0; i < shared->count; i++) {
        entry *item = shared->records[i]->data;
        if (state->which == PART_COUNT) {
            double features[INPUT_COUNT];
            features_of(&item->given, features);
            for (int32_t k = 0; k < FEATURE_COUNT; k++) {
                item->values[k] = (float)features[k];
            }
        } else {
            memcpy(item->values, shared->model.vectors + i * width, (size_t)width * sizeof(float));
        }
        shared->records[i]->done = true;
    }
    shared->count = 0;
    return RT_OK;
}

static void emit(void *context, const record *finished, result_sink *out) {
    (void)context;
    const entry *item = finished->data;
    results_add_embedding(out, &(embedding){item->id.data, item->id.data, 1, item->values});
}

static rt_status embed(const rt_network *network, embedder *state, rt_error *error) {
    static const int32_t only = 0;
    task_context *shared = &state->shared;
    state->which = (part)setting_of(shared->job, &option_part).word;
    const int64_t width =
        state->which == PART_COUNT ? FEATURE_COUNT : part_width(network, state->which);
    state->output = (embeddings){.kinds = 1U << KIND_MEAN,
                                 .layers = &only,
                                 .layer_count = 1,
                                 .width = width,
                                 .input = source_of(shared->job, &option_input)};
    driver_file file = {.embeddings = &state->output};
    RT_TRY(results_choose(&file, shared->job, error));
    state->renames =
        state->output.input.records == NULL || strcmp(file.format, RESULTS_IN_MEMORY) != 0;
    RT_TRY(context_choose_rules(shared, file.assembly, error));
    RT_TRY(context_open_table(shared, error));
    RT_TRY(context_open(shared, network, 0, error));
    RT_TRY(state->which != PART_COUNT ? context_find_statistics(shared, error) : RT_OK);
    const driver_task task = {.record_size = sizeof(entry) + (size_t)width * sizeof(float),
                              .window = (size_t)shared->model.decoder.batch,
                              .read = read_record,
                              .advance = advance,
                              .emit = emit,
                              .release = release,
                              .id_of = id_of,
                              .files = {file}};
    return context_drive(shared, task, error);
}

static rt_status run(const rt_network *network, const rt_job *job, rt_error *error) {
    embedder state = {.shared = {.job = job}};
    const rt_status status = embed(network, &state, error);
    context_close(&state.shared);
    return status;
}

const rt_task supercon_embed = {
    .size = sizeof(rt_task),
    .name = "embed",
    .summary = "turn formulas and their Tc into latents",
    .options = (const rt_option *const[]){&option_input, &driver_output, &embeddings_format,
                                          &option_part, &option_known, &option_batch, &skips_strict,
                                          &rules_option, DRIVER_LONG_JOB, NULL},
    .precision = RT_PRECISION_BF16,
    .benchmark_input = supercon_table_input,
    .run = run,
};
