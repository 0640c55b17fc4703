/* rt generate for Carbon: the bases that follow each prompt. */
#include "decode/decode.h"
#include "dna.h"
#include "driver/seed.h"
#include "formats/names.h"
#include "forward.h"
#include "tasks.h"
#include "windows.h"

#include <inttypes.h>

static const rt_option option_prompt =
    RT_OPTION("prompt", .placeholder = "BASES", .help = "the DNA to continue; by default none");
static const rt_option option_prompts = RT_OPTION(
    "prompts", .placeholder = "FILE", .record_fields = "sequence", .help = "a FASTA file of them");
static const rt_option option_count =
    RT_OPTION("count", .letter = 'n', .type = RT_OPTION_INTEGER, .placeholder = "N",
              .fallback = "1", .least = 1, .most = 0x1p53, .help = "sequences for each prompt");
static const rt_option option_length =
    RT_OPTION("length", .type = RT_OPTION_INTEGER, .placeholder = "BASES", .fallback = "600",
              .least = 1, .most = 1 << 20, .help = "how much to add");
static const rt_option option_batch =
    RT_OPTION("batch", .type = RT_OPTION_INTEGER, .placeholder = "N", .fallback = "auto",
              .words = "auto", .least = 1, .most = 1 << 16, .help = "the most sequences at once");

enum { USUAL_BATCH = 256 /* each has a row of 155,776 logits */ };

static const result_field fields[] = {
    {"id", .type = RT_FIELD_TEXT}, {"sequence", .type = RT_FIELD_TEXT}, {0}};

typedef struct entry {
    decode_sequence sequence;
    char *id;
    uint64_t copy;
} entry;

typedef struct generator {
    decode_state decoder;
    const llama *network;
    dna_file input; /* with no path for one prompt */
    dna prompt;
    uint64_t copies, copy;
    int32_t length, words;
} generator;

static rt_value build_blocks(rt_graph *graph, const decode_rows *rows, const void *context) {
    const llama *network = context;
    const rt_value rope = rt_graph_stored(graph, network->rope);
    rt_value x = llama_embed(graph, network, rows->tokens);
    for (int64_t layer = 0; layer < network->layers; layer++) {
        const projections heads = block_start(graph, network, layer, x);
        const rt_cached_inputs in = {heads.query,     heads.key, heads.value,      rows->slots,
                                     rows->positions, rope,      rows->longest_run};
        const rt_value mixed = rt_cached_attention_in(
            graph, in, rows->caches[layer], attention_scale(network), network->cache_precision);
        x = block_finish(graph, network, layer, x, mixed);
    }
    return x;
}

/* Only 6-mers are drawn. */
static rt_value build_head(rt_graph *graph, rt_value x, const void *context) {
    const llama *network = context;
    x = kit_normalise(graph, network->final_norm, x);
    const rt_value logits = kit_project(graph, network->head, x, (rt_epilogue){0});
    return rt_copy(
        graph, rt_slice(graph, logits, 1, network->dna_start + DNA_FIRST_WORD, WORD_COUNT), RT_F32);
}

static void release(void *context, record *finished) {
    (void)context;
    entry *item = finished->data;
    free(item->sequence.tokens);
    free(item->id);
}

/* The prompt loses its start, since padding its end would invent bases. */
static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    generator *state = context;
    if (state->input.reader.from.path == NULL) {
        state->copy = next->index;
    } else if (state->copy == state->copies) {
        dna_free(&state->prompt);
        RT_TRY(dna_read(&state->input, &state->prompt, error));
        state->copy = 0;
    }
    *end = state->copy == state->copies || state->prompt.id == NULL;
    if (*end) {
        return RT_OK;
    }
    const int32_t words = state->prompt.length / WORD_SIZE;
    const int32_t limit = words + 1 + state->words;
    next->cost = llama_cost(state->network, limit);
    next->origin = state->prompt.origin;
    entry *item = next->data;
    *item = (entry){.sequence = {.tokens = calloc((size_t)limit, sizeof(int32_t)),
                                 .length = words + 1,
                                 .limit = limit,
                                 .record = next->index},
                    .id = strdup(state->prompt.id),
                    .copy = state->copy++};
    if (item->sequence.tokens == NULL || item->id == NULL) {
        release(context, next);
        return RT_FAIL_MEMORY(error);
    }
    window_tokens(state->network, state->prompt.letters + state->prompt.length % WORD_SIZE,
                  words * WORD_SIZE, item->sequence.tokens);
    return RT_OK;
}

static rt_status rewind_input(void *context, rt_error *error) {
    (void)error;
    generator *state = context;
    sequence_reader_rewind(&state->input.reader);
    state->copy = state->copies;
    return RT_OK;
}

static void emit(void *context, const record *finished, result_sink *out) {
    const generator *state = context;
    const entry *item = finished->data;
    const int32_t *tokens = item->sequence.tokens + item->sequence.limit - state->words;
    buffer text = {0};
    for (int32_t i = 0; i < state->length; i++) {
        const int32_t word = tokens[i / WORD_SIZE] - state->decoder.model.first_token;
        buffer_add(&text, &WORD_LETTERS[word >> 2 * (WORD_SIZE - 1 - i % WORD_SIZE) & 3], 1);
    }
    buffer_print(&text, "%c%s_%" PRIu64, '\0', item->id, item->copy);
    if (text.failed) {
        results_fail(out);
    } else {
        results_add(out,
                    (result_value[]){{.text = text.data + state->length + 1}, {.text = text.data}});
    }
    buffer_free(&text);
}

static rt_status conclude(void *context, rt_error *error) {
    const sequence_reader *reader = &((const generator *)context)->input.reader;
    return reader->from.path != NULL ? sequence_reader_conclude(reader, "prompts", error) : RT_OK;
}

static rt_setting setting_of(const rt_job *job, const rt_option *option) {
    return rt_config_get(job->config, "generate", option);
}

static rt_status read_prompt(const llama *network, const rt_job *job, generator *state,
                             rt_error *error) {
    const rt_setting prompt = setting_of(job, &option_prompt);
    const char *letters = prompt.given ? prompt.text : "";
    const int64_t room = network->positions - 1 - state->words;
    state->input = (dna_file){.reader.from = source_of(job, &option_prompts),
                              .reader.skipped = skips_for(job, "generate"),
                              .longest = room * WORD_SIZE + WORD_SIZE - 1};
    if (room < 0 || (int64_t)strlen(letters) > state->input.longest) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "a prompt and --length may have %" PRId64 " bases together in this model",
                       (network->positions - 1) * WORD_SIZE);
    }
    if (state->input.reader.from.path != NULL) {
        state->copy = state->copies;
        return prompt.given ? RT_FAIL(error, RT_ERROR_INPUT, "%s: give this or --prompts, not both",
                                      prompt.origin)
                            : RT_OK;
    }
    if (letters[strspn(letters, DNA_LETTERS)] != '\0') {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: character %zu is no letter of DNA; --prompts takes a file",
                       prompt.origin, strspn(letters, DNA_LETTERS) + 1);
    }
    state->prompt =
        (dna){strdup("generated"), NULL, upper_copy(letters), (int32_t)strlen(letters), -1};
    return state->prompt.id == NULL || state->prompt.letters == NULL ? RT_FAIL_MEMORY(error)
                                                                     : RT_OK;
}

static rt_status generate(const llama *network, const rt_job *job, generator *state,
                          rt_error *error) {
    const rt_setting batch = setting_of(job, &option_batch);
    const char *output = setting_of(job, &driver_output).text;
    const int64_t best = rt_device_best_rows(network->device);
    decode_state *decoder = &state->decoder;
    job->work->batch = decoder->batch = batch.word < 0       ? batch.integer
                                        : best < USUAL_BATCH ? best
                                                             : USUAL_BATCH;
    state->copies = (uint64_t)setting_of(job, &option_count).integer;
    state->length = (int32_t)setting_of(job, &option_length).integer;
    state->words = (state->length + WORD_SIZE - 1) / WORD_SIZE;
    RT_TRY(llama_require_dna(network, error));
    RT_TRY(read_prompt(network, job, state, error));
    uint64_t *seed = decoder->sampler.temperature > 0 ? &decoder->sampler.seed : NULL;
    RT_TRY(seed != NULL ? seed_for_job(job, "generate", output, seed, error) : RT_OK);
    const driver_task task = {.name = "generate",
                              .unit = "sequences",
                              .total = state->input.reader.from.path == NULL ? state->copies : 0,
                              .record_size = sizeof(entry),
                              .window = (size_t)decoder->batch,
                              .context = state,
                              .read = read_record,
                              .admit = decode_admit,
                              .advance = decode_advance,
                              .emit = emit,
                              .release = release,
                              .conclude = conclude,
                              .files = {{.fields = fields, .usual = "fasta"}},
                              .rewind = state->input.reader.from.path != NULL ? rewind_input : NULL,
                              .inputs = {{"prompts", state->input.reader.from.path, NULL}},
                              .seed = seed,
                              .skipped = &state->input.reader.skipped.count};
    return driver_run(&task, job, error);
}

static rt_status run(const rt_network *loaded, const rt_job *job, rt_error *error) {
    const llama *network = &loaded->model;
    const decode_model model = {.device = network->device,
                                .precision = network->precision,
                                .cache_precision = network->cache_precision,
                                .layers = network->layers,
                                .groups = network->groups,
                                .head_size = network->head_size,
                                .first_token = (int32_t)network->dna_start + DNA_FIRST_WORD,
                                .end_token = -1,
                                .noise_offset = 1,
                                .context = network,
                                .blocks = build_blocks,
                                .head = build_head};
    generator state = {.decoder = {.model = model, .sampler = sampler_of(job), .work = job->work},
                       .network = network};
    const rt_status status = generate(network, job, &state, error);
    decode_free(&state.decoder);
    sequence_reader_close(&state.input.reader);
    dna_free(&state.prompt);
    return status;
}

const rt_task carbon_generate = {
    .size = sizeof(rt_task),
    .name = "generate",
    .summary = "continue DNA",
    .options =
        (const rt_option *const[]){&option_prompt, &option_prompts, &option_count, &option_length,
                                   &driver_output,
                                   SAMPLER_TEMPERATURE("1", 1e6, "0 takes the likeliest 6-mer"),
                                   SAMPLER_TOP_P("1", "1 keeps every 6-mer"), &seed_option,
                                   &option_batch, &skips_strict, DRIVER_LONG_JOB, NULL},
    .precision = RT_PRECISION_BF16,
    .benchmark_input = carbon_generate_input,
    .run = run,
};
