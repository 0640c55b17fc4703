/* rt embed. A protein is one pass, or one for each of its windows. */
#include "embed.h"

#include "driver/driver.h"
#include "formats/names.h"
#include "vocabulary.h"
#include "windows.h"

#include <inttypes.h>

enum { WINDOW = 1 << 14 /* records in the driver's care at once */ };

typedef struct entry {
    char *id, *header;
    uint64_t line;
    int32_t length, pass_count;
    pass **passes;
} entry;

typedef struct embedder {
    embed_settings settings;
    proteins input;
    batcher *batches;
    uint64_t residues, usable;
    skips unfit; /* those that did not fit in memory */
    int64_t benchmark_tokens;
    buffer tokens, values;
} embedder;

static int32_t *token_room(embedder *state, int32_t count) {
    state->tokens.size = 0;
    buffer_repeat(&state->tokens, 0, ((size_t)count + 2) * sizeof(int32_t));
    return state->tokens.failed ? NULL : (int32_t *)(void *)state->tokens.data;
}

static rt_status start_entry(entry *made, const protein *given, int32_t pass_count,
                             rt_error *error) {
    made->id = strdup(given->id);
    made->header = strdup(given->header);
    made->passes = calloc((size_t)pass_count, sizeof(pass *));
    if (made->id == NULL || made->header == NULL || made->passes == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    made->line = given->line;
    made->length = given->count;
    made->pass_count = pass_count;
    return RT_OK;
}

/* A layer's products take 24 × width² FLOPs a token, and its attention 4 × width × length. */
static uint64_t cost_of(const embedder *state, int32_t length) {
    return (uint64_t)(length + 2) * (uint64_t)(6 * state->settings.output.width + length + 2);
}

static rt_status submit_protein(embedder *state, const protein *given, record *next,
                                rt_error *error) {
    entry *made = next->data;
    const protein_rules *rules = &state->settings.rules;
    const windows cut = windows_over(
        given->count, rules->long_rule == LONG_WINDOW ? rules->max_length : given->count);
    next->cost = (uint64_t)cut.count * cost_of(state, cut.size);
    if (next->is_skipped) {
        made->id = strdup(given->id);
        return made->id != NULL ? RT_OK : RT_FAIL_MEMORY(error);
    }
    RT_TRY(start_entry(made, given, cut.count, error));
    int32_t *tokens = token_room(state, cut.size);
    if (tokens == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    for (int32_t i = 0; i < cut.count; i++) {
        const window each = windows_at(cut, i);
        const pass_input in = {
            tokens,
            alphabet_frame(rules->architecture, given->residues + each.start, cut.size, tokens),
            first_residue(rules->architecture) + each.first - each.start, each.end - each.first,
            false};
        RT_TRY(batcher_submit(state->batches, in, &made->passes[i], error));
    }
    return RT_OK;
}

static rt_status submit_tokens(embedder *state, entry *made, rt_error *error) {
    int32_t *tokens;
    int32_t count;
    rt_status status = vocabulary_tokens_from(state->settings.asked.network, state->settings.tokens,
                                              &tokens, &count, error);
    if (status == RT_OK) {
        status = start_entry(made, &(protein){"tokens", "tokens", 1, tokens, count}, 1, error);
    }
    if (status == RT_OK) {
        status = batcher_submit(state->batches, (pass_input){tokens, count, 0, count, false},
                                made->passes, error);
    }
    free(tokens);
    return status;
}

/* Random letters, in lengths spread evenly from 50 to 1,000. */
static rt_status submit_random(embedder *state, record *next, rt_error *error) {
    const uint64_t index = next->index;
    enum { SHORTEST = 50, LONGEST = 1000, STRIDE = 587 };
    const int32_t count = SHORTEST + (int32_t)((index + 1) * STRIDE % (LONGEST - SHORTEST + 1));
    char letters[LONGEST + 1] = "";
    int32_t residues[LONGEST];
    for (int32_t i = 0; i < count; i++) {
        const uint64_t place[] = {index, (uint64_t)i};
        letters[i] = standard_letters[hash_of(place, sizeof place) % strlen(standard_letters)];
    }
    alphabet_encode(state->settings.rules.architecture, letters, false, residues,
                    &(changes){0, 0, 0}, &(size_t){0});
    state->benchmark_tokens -= count;
    return submit_protein(state, &(protein){"random", "", index + 1, residues, count}, next, error);
}

static void release(void *context, record *finished) {
    const embedder *state = context;
    const entry *gone = finished->data;
    for (int32_t i = 0; i < gone->pass_count; i++) {
        batcher_release(state->batches, gone->passes[i]);
    }
    free(gone->passes);
    free(gone->id);
    free(gone->header);
}

static rt_status read_entry(embedder *state, record *next, bool *end, rt_error *error) {
    if (state->settings.input != NULL) {
        protein given;
        RT_TRY(proteins_read(&state->input, &given, error));
        *end = given.id == NULL;
        return *end ? RT_OK : submit_protein(state, &given, next, error);
    }
    if (state->settings.tokens.given) {
        *end = next->index > 0;
        return *end || next->is_skipped ? RT_OK : submit_tokens(state, next->data, error);
    }
    *end = state->benchmark_tokens <= 0;
    return *end ? RT_OK : submit_random(state, next, error);
}

static rt_status rewind_input(void *context, rt_error *error) {
    embedder *state = context;
    return state->settings.input != NULL ? proteins_rewind(&state->input, error) : RT_OK;
}

static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    const rt_status status = read_entry(context, next, end, error);
    ((embedder *)context)->usable += !*end;
    if (status != RT_OK) {
        release(context, next);
    }
    return status;
}

static const char *id_of(const record *given) { return ((const entry *)given->data)->id; }

static bool is_full(void *context) { return batcher_is_full(((embedder *)context)->batches); }

static const char *source_name(const embedder *state) {
    return state->settings.input != NULL ? input_name(state->settings.input) : "the input";
}

static rt_status check(void *context, record *each, rt_error *error) {
    embedder *state = context;
    entry *own = each->data;
    const char *failure = NULL;
    for (int32_t i = own->pass_count - 1; i >= 0; i--) {
        if (!own->passes[i]->done) {
            return RT_OK;
        }
        failure = own->passes[i]->failure != NULL ? own->passes[i]->failure : failure;
    }
    each->done = true;
    each->has_failed = failure != NULL;
    if (failure == NULL) {
        return RT_OK;
    }
    return skips_add(&state->unfit, error,
                     "%s:%" PRIu64 ": '%.200s' is too long at %d residues: %s", source_name(state),
                     own->line, own->id, own->length, failure);
}

static rt_status advance(void *context, rt_error *error) {
    return batcher_advance(((embedder *)context)->batches, error);
}

/* Puts one pass's values in their places among the record's, which start as zeros. */
static void gather_pass(const embeddings *output, const entry *own, int32_t index,
                        int64_t first_row, float *values) {
    const pass *part = own->passes[index];
    const size_t width = (size_t)output->width;
    const float *from = part->values;
    const float share = (float)part->in.kept / (float)own->length;
    for (size_t layer = 0; layer < (size_t)output->layer_count; layer++) {
        for (size_t i = 0; has_kind(output, KIND_MEAN) && i < width; i++) {
            values[layer * width + i] += *from++ * share;
        }
        if (has_kind(output, KIND_FIRST) && index == 0) {
            memcpy(values + embedding_offset(output, KIND_FIRST, own->length) + layer * width, from,
                   width * sizeof *from);
        }
        from += has_kind(output, KIND_FIRST) * width;
        if (has_kind(output, KIND_PER_TOKEN)) {
            const size_t row = layer * (size_t)own->length + (size_t)first_row;
            memcpy(values + embedding_offset(output, KIND_PER_TOKEN, own->length) + row * width,
                   from, (size_t)part->in.kept * width * sizeof *from);
            from += (size_t)part->in.kept * width;
        }
    }
    if (has_kind(output, KIND_CONTACTS)) {
        memcpy(values + embedding_offset(output, KIND_CONTACTS, own->length), from,
               (size_t)own->length * (size_t)own->length * sizeof *from);
    }
}

static void format(void *context, const record *finished, buffer *text) {
    embedder *state = context;
    embeddings *output = &state->settings.output;
    const entry *own = finished->data;
    if (finished->has_failed) {
        return;
    }
    state->values.size = 0;
    buffer_repeat(&state->values, 0,
                  embedding_offset(output, KIND_COUNT, own->length) * sizeof(float));
    if (state->values.failed) {
        text->failed = true;
        return;
    }
    float *values = (float *)(void *)state->values.data;
    for (int32_t i = 0, row = 0; i < own->pass_count; row += own->passes[i++]->in.kept) {
        gather_pass(output, own, i, row, values);
    }
    embeddings_add(output, &(embedding){own->id, own->header, own->length, values}, text);
    state->residues += (uint64_t)own->length;
}

static rt_status conclude(void *context, rt_error *error) {
    const embedder *state = context;
    return skips_conclude(&state->input.skipped, state->usable, "proteins", source_name(state),
                          error);
}

static rt_status embed(const rt_network *network, const rt_job *job, embedder *state,
                       rt_error *error) {
    RT_TRY(embed_settings_from(network, job, &state->settings, error));
    state->input = (proteins){.path = state->settings.input,
                              .rules = state->settings.rules,
                              .skipped = skips_for(job, "embed")};
    state->unfit = skips_for(job, "embed");
    if (state->settings.input != NULL) {
        RT_TRY(proteins_open(&state->input, error));
    }
    RT_TRY(batcher_open(&state->settings.asked, job, "embed", &state->batches, error));
    state->benchmark_tokens =
        (rt_device_queue_depth(network->device) > 0 ? 32 : 3) * batcher_tokens(state->batches);
    const driver_task task = {.name = "embed",
                              .unit = "proteins",
                              .total = state->input.total,
                              .record_size = sizeof(entry),
                              .window = WINDOW,
                              .context = state,
                              .read = read_record,
                              .is_full = is_full,
                              .check = check,
                              .advance = advance,
                              .format = format,
                              .release = release,
                              .conclude = conclude,
                              .files = {embeddings_file(&state->settings.output)},
                              .rewind = rewind_input,
                              .id_of = id_of,
                              .inputs = {{"input", state->settings.input, NULL}},
                              .skipped = &state->input.skipped.count};
    RT_TRY(driver_run(&task, job, error));
    if (job->benchmark) {
        job->work->unit = "residues";
        job->work->records = state->residues;
    }
    return RT_OK;
}

static rt_status run(const rt_network *network, const rt_job *job, rt_error *error) {
    embedder *state = calloc(1, sizeof *state);
    if (state == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    const rt_status status = embed(network, job, state, error);
    batcher_close(state->batches);
    proteins_close(&state->input);
    buffer_free(&state->tokens);
    buffer_free(&state->values);
    free(state);
    return status;
}

const rt_task protein_embed = {
    .size = sizeof(rt_task),
    .name = "embed",
    .summary = "turn proteins into vectors",
    .options = embed_options,
    .precision = RT_PRECISION_BF16,
    .benchmark_model = "random:esm2-150m",
    .run = run,
};
