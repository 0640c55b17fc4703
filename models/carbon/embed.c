/* rt embed for DNA. The mean is GenoLeWM's state. */
#include "batch.h"
#include "dna.h"
#include "driver/driver.h"
#include "embeddings/embeddings.h"
#include "formats/names.h"
#include "tasks.h"
#include "windows.h"

#include <inttypes.h>
#include <unistd.h>

static const rt_option option_input =
    RT_OPTION("input", .letter = 'i', .placeholder = "IN.fasta", .is_operand = true,
              .help = "plain or gzip; without it, standard input");
static const rt_option option_layers = RT_OPTION(
    "layers", .type = RT_OPTION_LIST, .placeholder = "N[,N...]",
    .help = "0 is the embedding, and -1 the last layer; by default 20, or the last of fewer");
static const rt_option option_locus =
    RT_OPTION("locus", .type = RT_OPTION_INTEGER, .placeholder = "POS", .least = 1,
              .most = FASTA_MOST_LETTERS,
              .help = "take the mean round this base, counted from 1, and not over all rows");

enum { WINDOW = 4096 };

typedef struct entry {
    dna given;
    uint64_t batch; /* its number */
    int32_t first_pick;
} entry;

/* A finished batch is written out before another is started, so its values stay where they are. */
typedef struct embedder {
    dna_file input;
    embeddings output;
    int32_t layers[MOST_LAYERS + 1];
    batch packed;
    bool has_admitted; /* to the batch that is being filled */
    int64_t budget, locus;
    uint64_t usable;
    pooling how;
    int32_t *tokens;
    double *sum;
    buffer values;
} embedder;

static void release(void *context, record *finished) {
    (void)context;
    dna_free(&((entry *)finished->data)->given);
}

static rt_status read_sequence(embedder *state, dna *next, rt_error *error) {
    for (;;) {
        RT_TRY(dna_read(&state->input, next, error));
        if (next->id == NULL || state->locus < next->length) {
            return RT_OK;
        }
        RT_TRY(skips_add(&state->input.reader.skipped, error, "%s: '%.200s' ends before --locus",
                         input_name(state->input.reader.from.path), next->id));
        dna_free(next);
    }
}

static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    embedder *state = context;
    entry *own = next->data;
    const rt_status status = read_sequence(state, &own->given, error);
    *end = own->given.id == NULL;
    state->usable += !*end;
    next->cost = llama_cost(state->packed.network, window_token_count(own->given.length));
    if (status != RT_OK) {
        release(context, next);
    }
    return status;
}

static rt_status rewind_input(void *context, rt_error *error) {
    (void)error;
    sequence_reader_rewind(&((embedder *)context)->input.reader);
    return RT_OK;
}

static const char *id_of(const record *given) { return ((const entry *)given->data)->given.id; }

static bool admit(void *context, record *next) {
    embedder *state = context;
    entry *own = next->data;
    const int32_t count = window_token_count(own->given.length);
    own->first_pick = batch_count(&state->packed, IN_PICKS);
    if (own->first_pick > 0 && own->first_pick + count > state->budget) {
        return false;
    }
    window_tokens(state->packed.network, own->given.letters, own->given.length, state->tokens);
    const int32_t first = batch_add(&state->packed, state->tokens, count, 0, 0);
    for (int32_t row = 0; row < count; row++) {
        batch_pick(&state->packed, first + row, 0);
    }
    own->batch = state->packed.started;
    state->has_admitted = true;
    return true;
}

static rt_status advance(void *context, rt_error *error) {
    embedder *state = context;
    batch *packed = &state->packed;
    const bool starts = state->has_admitted;
    state->has_admitted = false;
    RT_TRY(starts ? batch_start(packed, error) : RT_OK);
    return batch_is_due(packed, starts) ? batch_finish(packed, error) : RT_OK;
}

static rt_status check(void *context, record *pending, rt_error *error) {
    (void)error;
    pending->done = ((const entry *)pending->data)->batch < ((embedder *)context)->packed.finished;
    return RT_OK;
}

static void add_kind(embedder *state, const entry *own, embedding_kind kind, int32_t tap) {
    const int64_t width = state->output.width;
    if (kind != KIND_MEAN) {
        const int32_t count = kind == KIND_FIRST ? 1 : window_token_count(own->given.length) - 2;
        buffer_add(&state->values,
                   batch_values(&state->packed, tap, own->first_pick + (kind != KIND_FIRST)),
                   (size_t)(count * width) * sizeof(float));
        return;
    }
    const row_span pooled = window_pooled_rows(state->how, state->locus, own->given.length);
    sum_rows(batch_values(&state->packed, tap, own->first_pick + pooled.first),
             pooled.end - pooled.first, width, state->sum);
    state_from_sum(state->how, pooled.end - pooled.first, width, state->sum);
    for (int64_t i = 0; i < width; i++) {
        buffer_add(&state->values, &(float){(float)state->sum[i]}, sizeof(float));
    }
}

static void format(void *context, const record *finished, buffer *text) {
    embedder *state = context;
    const entry *own = finished->data;
    state->values.size = 0;
    for (embedding_kind kind = 0; kind < KIND_CONTACTS; kind++) {
        for (int32_t tap = 0; has_kind(&state->output, kind) && tap < state->output.layer_count;
             tap++) {
            add_kind(state, own, kind, tap);
        }
    }
    if (state->values.failed) {
        text->failed = true;
        return;
    }
    embeddings_add(&state->output,
                   &(embedding){own->given.id, own->given.header,
                                window_token_count(own->given.length) - 2,
                                (const float *)(void *)state->values.data},
                   text);
}

static rt_status conclude(void *context, rt_error *error) {
    const embedder *state = context;
    return skips_conclude(&state->input.reader.skipped, state->usable, "sequences",
                          input_name(state->input.reader.from.path), error);
}

static rt_setting setting_of(const rt_job *job, const rt_option *option) {
    return rt_config_get(job->config, "embed", option);
}

static rt_status read_settings(const llama *network, const rt_job *job, embedder *state,
                               rt_error *error) {
    const rt_setting input = setting_of(job, &option_input);
    const rt_setting include = setting_of(job, &embeddings_include);
    const rt_setting layers = setting_of(job, &option_layers);
    const rt_setting mode = setting_of(job, &window_state);
    const rt_setting budget = setting_of(job, &batch_option);
    embeddings *output = &state->output;
    *output = (embeddings){.kinds = (uint32_t)include.integer,
                           .layers = state->layers,
                           .layer_count = 1,
                           .width = network->width};
    state->layers[0] = llama_usual_depth(network);
    RT_TRY(llama_require_dna(network, error));
    RT_TRY(layers.given ? embeddings_read_layers(layers, network->layers, state->layers,
                                                 &output->layer_count, error)
                        : RT_OK);
    if (has_kind(output, KIND_CONTACTS)) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: a model of DNA has no contacts", include.origin);
    }
    if (!input.given && isatty(STDIN_FILENO)) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "embed needs a FASTA file, as in 'rt embed dna.fasta'");
    }
    state->input = (dna_file){.reader.from = source_file(input.given ? input.text : "-"),
                              .reader.rule = (id_rule)setting_of(job, &ids_option).word,
                              .reader.skipped = skips_for(job, "embed"),
                              .longest = (network->positions - 2) * WORD_SIZE};
    state->packed = (batch){.network = network,
                            .depth = state->layers[output->layer_count - 1],
                            .taps = state->layers,
                            .tap_count = output->layer_count - 1,
                            .work = job->work};
    job->work->batch = state->budget =
        batch_limits_for(network, budget.word < 0 ? budget.integer : 0).tokens;
    state->locus = setting_of(job, &option_locus).integer - 1;
    state->how = (pooling){mode.given ? (state_mode)mode.word : STATE_RAW,
                           (int32_t)setting_of(job, &window_radius).integer};
    return embeddings_settle(output, job, state->input.reader.from.path, error);
}

static rt_status embed(const llama *network, const rt_job *job, embedder *state, rt_error *error) {
    RT_TRY(read_settings(network, job, state, error));
    state->tokens = calloc((size_t)network->positions, sizeof *state->tokens);
    state->sum = calloc((size_t)network->width, sizeof *state->sum);
    if (state->tokens == NULL || state->sum == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    const driver_task task = {.name = "embed",
                              .unit = "sequences",
                              .record_size = sizeof(entry),
                              .window = WINDOW,
                              .context = state,
                              .read = read_record,
                              .admit = admit,
                              .advance = advance,
                              .check = check,
                              .format = format,
                              .release = release,
                              .conclude = conclude,
                              .files = {embeddings_file(&state->output)},
                              .rewind = rewind_input,
                              .id_of = id_of,
                              .inputs = {{"input", state->input.reader.from.path, NULL}},
                              .skipped = &state->input.reader.skipped.count};
    return driver_run(&task, job, error);
}

static rt_status run(const rt_network *network, const rt_job *job, rt_error *error) {
    embedder state = {.budget = 0};
    const rt_status status = embed(&network->model, job, &state, error);
    sequence_reader_close(&state.input.reader);
    batch_free(&state.packed);
    buffer_free(&state.values);
    free(state.tokens);
    free(state.sum);
    return status;
}

const rt_task carbon_embed = {
    .size = sizeof(rt_task),
    .name = "embed",
    .summary = "turn DNA into vectors",
    .options = (const rt_option *const[]){&option_input, &driver_output, &embeddings_format,
                                          &embeddings_include, &option_layers, &option_locus,
                                          &window_radius, &window_state, &ids_option, &batch_option,
                                          &skips_strict, DRIVER_LONG_JOB, NULL},
    .precision = RT_PRECISION_BF16,
    .benchmark_input = carbon_embed_input,
    .run = run,
};
