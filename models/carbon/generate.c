/* rt generate for Carbon: FASTA with what follows each prompt. */
#include "decoder.h"
#include "dna.h"
#include "driver/seed.h"
#include "formats/names.h"
#include "tasks.h"
#include "windows.h"

#include <inttypes.h>

static const rt_option option_prompt =
    RT_OPTION("prompt", .placeholder = "BASES", .help = "the DNA to continue; by default none");
static const rt_option option_prompts =
    RT_OPTION("prompts", .placeholder = "FILE", .help = "a FASTA file of them");
static const rt_option option_count =
    RT_OPTION("count", .letter = 'n', .type = RT_OPTION_INTEGER, .placeholder = "N",
              .fallback = "1", .least = 1, .most = 0x1p53, .help = "sequences for each prompt");
static const rt_option option_length =
    RT_OPTION("length", .type = RT_OPTION_INTEGER, .placeholder = "BASES", .fallback = "600",
              .least = 1, .most = 1 << 20, .help = "how much to add");
static const rt_option option_temperature =
    RT_OPTION("temperature", .type = RT_OPTION_NUMBER, .placeholder = "T", .fallback = "1",
              .most = 1e6, .help = "0 takes the likeliest 6-mer");
static const rt_option option_top_p =
    RT_OPTION("top_p", .type = RT_OPTION_NUMBER, .placeholder = "P", .fallback = "1", .most = 1,
              .help = "1 keeps every 6-mer");
static const rt_option option_batch =
    RT_OPTION("batch", .type = RT_OPTION_INTEGER, .placeholder = "N", .fallback = "auto",
              .words = "auto", .least = 1, .most = 1 << 16, .help = "the most sequences at once");

enum { USUAL_BATCH = 256 /* each has a row of 155,776 logits */ };

typedef struct entry {
    sequence grown;
    char *id;
    uint64_t copy;
} entry;

typedef struct generator {
    decoder steps;
    dna_file input; /* with no path for one prompt */
    dna prompt;
    uint64_t copies, copy;
    int32_t length, words;
} generator;

static void release(void *context, record *finished) {
    (void)context;
    entry *gone = finished->data;
    free(gone->grown.tokens);
    free(gone->id);
}

/* The prompt loses its start, since padding its end would invent bases. */
static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    generator *state = context;
    if (state->input.path == NULL) {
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
    next->cost = llama_cost(state->steps.network, words + 1 + state->words);
    entry *own = next->data;
    *own = (entry){{calloc((size_t)words + (size_t)state->words + 1, sizeof(int32_t)), words + 1,
                    words + 1 + state->words, 0},
                   strdup(state->prompt.id),
                   state->copy++};
    if (own->grown.tokens == NULL || own->id == NULL) {
        release(context, next);
        return RT_FAIL_MEMORY(error);
    }
    window_tokens(state->steps.network, state->prompt.letters + state->prompt.length % WORD_SIZE,
                  words * WORD_SIZE, own->grown.tokens);
    return RT_OK;
}

static rt_status rewind_input(void *context, rt_error *error) {
    (void)error;
    generator *state = context;
    dna_rewind(&state->input);
    state->copy = state->copies;
    return RT_OK;
}

static bool admit(void *context, record *next) {
    return decoder_admit(&((generator *)context)->steps, next);
}

static rt_status advance(void *context, rt_error *error) {
    return decoder_advance(&((generator *)context)->steps, error);
}

static void format(void *context, const record *finished, buffer *text) {
    const generator *state = context;
    const entry *own = finished->data;
    const int32_t *tokens = own->grown.tokens + own->grown.total - state->words;
    buffer_print(text, ">%s_%" PRIu64 "\n", own->id, own->copy);
    for (int32_t i = 0; i < state->length; i++) {
        const int64_t word =
            tokens[i / WORD_SIZE] - state->steps.network->dna_start - DNA_FIRST_WORD;
        buffer_add(text, &WORD_LETTERS[word >> 2 * (WORD_SIZE - 1 - i % WORD_SIZE) & 3], 1);
    }
    buffer_add(text, "\n", 1);
}

static rt_status conclude(void *context, rt_error *error) {
    const dna_file *input = &((const generator *)context)->input;
    return input->path != NULL ? skips_conclude(&input->skipped, input->count, "prompts",
                                                input_name(input->path), error)
                               : RT_OK;
}

static rt_setting setting_of(const rt_job *job, const rt_option *option) {
    return rt_config_get(job->config, "generate", option);
}

static rt_status read_prompt(const llama *network, const rt_job *job, generator *state,
                             rt_error *error) {
    const rt_setting prompt = setting_of(job, &option_prompt);
    const char *letters = prompt.given ? prompt.text : "";
    const int64_t room = network->positions - 1 - state->words;
    state->input = (dna_file){.path = setting_of(job, &option_prompts).text,
                              .skipped = skips_for(job, "generate"),
                              .longest = room * WORD_SIZE + WORD_SIZE - 1};
    if (room < 0 || (int64_t)strlen(letters) > state->input.longest) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "a prompt and --length may have %" PRId64 " bases together in this model",
                       (network->positions - 1) * WORD_SIZE);
    }
    if (state->input.path != NULL) {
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
    state->prompt = (dna){strdup("generated"), NULL, upper_copy(letters), (int32_t)strlen(letters)};
    return state->prompt.id == NULL || state->prompt.letters == NULL ? RT_FAIL_MEMORY(error)
                                                                     : RT_OK;
}

static rt_status generate(const llama *network, const rt_job *job, generator *state,
                          rt_error *error) {
    const rt_setting batch = setting_of(job, &option_batch);
    const char *output = setting_of(job, &driver_output).text;
    const int64_t best = rt_device_best_rows(network->device);
    decoder *steps = &state->steps;
    steps->network = network;
    steps->work = job->work;
    steps->temperature = (float)setting_of(job, &option_temperature).number;
    steps->top_p = (float)setting_of(job, &option_top_p).number;
    job->work->batch = steps->most_slots = batch.word < 0       ? batch.integer
                                           : best < USUAL_BATCH ? best
                                                                : USUAL_BATCH;
    state->copies = (uint64_t)setting_of(job, &option_count).integer;
    state->length = (int32_t)setting_of(job, &option_length).integer;
    state->words = (state->length + WORD_SIZE - 1) / WORD_SIZE;
    RT_TRY(llama_require_dna(network, error));
    RT_TRY(read_prompt(network, job, state, error));
    RT_TRY(steps->temperature > 0 ? seed_for_job(job, "generate", output, &steps->seed, error)
                                  : RT_OK);
    const driver_task task = {.name = "generate",
                              .unit = "sequences",
                              .total = state->input.path == NULL ? state->copies : 0,
                              .record_size = sizeof(entry),
                              .window = (size_t)steps->most_slots,
                              .context = state,
                              .read = read_record,
                              .admit = admit,
                              .advance = advance,
                              .format = format,
                              .release = release,
                              .conclude = conclude,
                              .files = {{.format = "fasta"}},
                              .rewind = state->input.path != NULL ? rewind_input : NULL,
                              .inputs = {{"prompts", state->input.path, NULL}},
                              .seed = steps->temperature > 0 ? &steps->seed : NULL,
                              .skipped = &state->input.skipped.count};
    return driver_run(&task, job, error);
}

static rt_status run(const rt_network *network, const rt_job *job, rt_error *error) {
    generator state = {.copies = 0};
    const rt_status status = generate(&network->model, job, &state, error);
    decoder_free(&state.steps);
    dna_close(&state.input);
    dna_free(&state.prompt);
    return status;
}

const rt_task carbon_generate = {
    .size = sizeof(rt_task),
    .name = "generate",
    .summary = "continue DNA",
    .options =
        (const rt_option *const[]){&option_prompt, &option_prompts, &option_count, &option_length,
                                   &driver_output, &option_temperature, &option_top_p, &seed_option,
                                   &option_batch, &skips_strict, DRIVER_LONG_JOB, NULL},
    .precision = RT_PRECISION_BF16,
    .benchmark_input = carbon_generate_input,
    .run = run,
};
