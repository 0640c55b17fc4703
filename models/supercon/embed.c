/* rt embed: each material's latent, or another of the network's vectors. */
#include "embeddings/embeddings.h"
#include "formats/ids.h"
#include "workshop.h"

#include <stdlib.h>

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
    workshop shared;
    material_table from;
    ids seen;
    part which;
    embeddings output;
    float *values;
} embedder;

static void release(void *context, record *finished) {
    (void)context;
    buffer_free(&((entry *)finished->data)->id);
}

static const char *id_of(const record *given) { return ((const entry *)given->data)->id.data; }

static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    embedder *state = context;
    entry *own = next->data;
    table_row row;
    do {
        RT_TRY(materials_read(&state->from, &row, &own->given, error));
        *end = row.text == NULL;
    } while (!*end && own->given.formula.count == 0);
    if (*end) {
        return RT_OK;
    }
    buffer_add(&own->id, state->from.written.data, state->from.written.size);
    const rt_status status =
        own->id.failed ? RT_FAIL_MEMORY(error)
                       : ids_claim(&state->seen, &own->id, row.line, source_file(state->from.path),
                                   state->from.skipped.observer, error);
    if (status != RT_OK) {
        release(state, next);
    }
    return status;
}

static rt_status rewind_input(void *context, rt_error *error) {
    embedder *state = context;
    ids_free(&state->seen);
    return materials_rewind(&state->from, error);
}

static rt_status advance(void *context, rt_error *error) {
    embedder *state = context;
    workshop *shared = &state->shared;
    const int64_t width = state->output.width;
    if (state->which != PART_COUNT) {
        RT_TRY(runner_encode(&shared->model, workshop_materials(shared), shared->count,
                             state->which, state->values, error));
    }
    for (int64_t i = 0; i < shared->count; i++) {
        entry *own = shared->waiting[i]->data;
        double features[INPUT_COUNT] = {0};
        if (state->which == PART_COUNT) {
            features_of(&own->given, features);
        }
        for (int64_t k = 0; k < width; k++) {
            own->values[k] =
                state->which == PART_COUNT ? (float)features[k] : state->values[i * width + k];
        }
        shared->waiting[i]->done = true;
    }
    shared->count = 0;
    return RT_OK;
}

static void format(void *context, const record *finished, buffer *text) {
    embedder *state = context;
    const entry *own = finished->data;
    embeddings_add(&state->output, &(embedding){own->id.data, own->id.data, 1, own->values}, text);
}

static rt_status conclude(void *context, rt_error *error) {
    const embedder *state = context;
    ids_report(&state->seen, state->from.name, state->shared.job->observer);
    return materials_conclude(&state->from, error);
}

static rt_status embed(const rt_network *network, embedder *state, rt_error *error) {
    static const int32_t only = 0;
    workshop *shared = &state->shared;
    state->which = (part)workshop_setting(shared, &option_part).word;
    const int64_t width =
        state->which == PART_COUNT ? FEATURE_COUNT : part_width(network, state->which);
    state->output =
        (embeddings){.kinds = 1U << KIND_MEAN, .layers = &only, .layer_count = 1, .width = width};
    RT_TRY(embeddings_settle(&state->output, shared->job,
                             workshop_setting(shared, &option_input).text, error));
    RT_TRY(workshop_choose_rules(shared, embeddings_file(&state->output).assembly, error));
    RT_TRY(workshop_open_table(shared, &state->from, error));
    RT_TRY(workshop_open(shared, network, error));
    RT_TRY(state->which != PART_COUNT ? workshop_find_statistics(shared, error) : RT_OK);
    state->values = malloc((size_t)(shared->model.capacity * width) * sizeof(float));
    const driver_task task = {.name = "embed",
                              .unit = "formulas",
                              .record_size = sizeof(entry) + (size_t)width * sizeof(float),
                              .window = (size_t)shared->model.capacity,
                              .context = state,
                              .read = read_record,
                              .admit = workshop_admit,
                              .advance = advance,
                              .format = format,
                              .release = release,
                              .id_of = id_of,
                              .conclude = conclude,
                              .files = {embeddings_file(&state->output)},
                              .rewind = rewind_input};
    return state->values == NULL ? RT_FAIL_MEMORY(error)
                                 : workshop_drive(shared, &state->from, task, error);
}

static rt_status run(const rt_network *network, const rt_job *job, rt_error *error) {
    embedder state = {.shared = {.job = job, .task = "embed"}};
    const rt_status status = embed(network, &state, error);
    workshop_close(&state.shared);
    materials_close(&state.from);
    ids_free(&state.seen);
    free(state.values);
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
