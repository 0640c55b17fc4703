/* rt generate: its options, and the callbacks that it gives to the driver. */
#include "driver/rules.h"
#include "driver/seed.h"
#include "formats/digest.h"
#include "reads/sequencing.h"
#include "targets.h"

#include <math.h>

static const rt_option option_format = READS_FORMAT("");
static const rt_option option_batch =
    RT_OPTION("batch", .type = RT_OPTION_INTEGER, .placeholder = "N|auto", .fallback = "auto",
              .words = "auto", .least = 1, .most = 1 << 22,
              .help = "reads at once; auto is the fastest that fits");
static const rt_option option_speculate =
    RT_OPTION("speculate", .type = RT_OPTION_INTEGER, .placeholder = "N|auto", .fallback = "auto",
              .words = "auto", .most = MOST_DEPTH,
              .help = "bases to guess ahead in each step; auto finds the fastest; on a GPU it can "
                      "change the rounding");
static const rt_option option_acceptance =
    RT_OPTION("acceptance", .type = RT_OPTION_NUMBER, .placeholder = "X", .most = 1,
              .help = "for timing: turn down right guesses, so that only this share is accepted");
static const rt_option option_allow_short =
    RT_OPTION("allow_short", .type = RT_OPTION_FLAG, .fallback = "false",
              .help = "sample from all tokens, as the original does, so reads may be short");

enum { STANDARD_BATCH = 128 };

typedef struct generation {
    sequencing run; /* first, as sequencing_join asks */
    rule_set rules;
    targets wanted;
    decoder_settings settings;
    decoder *batch;
    buffer tokens;
    char sizes_digest[RT_DIGEST_TEXT];
} generation;

/* For the driver */

static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    generation *state = context;
    fragment *read = next->data;
    *end = next->index >= state->wanted.count;
    if (!*end) {
        RT_TRY(
            targets_draw(&state->wanted, state->settings.sampling.seed, next->index, read, error));
        next->origin = source_origin(state->wanted.table.source, next->index + 1);
        /* A skipped row keeps its number, so that every read is named for its own row. */
        next->is_gap = read->given.length == 0;
    }
    return RT_OK;
}

static bool admit(void *context, record *next) {
    next->done = next->is_gap;
    return next->done || decoder_admit(((generation *)context)->batch, next);
}

static rt_status advance(void *context, rt_error *error) {
    return decoder_advance(((generation *)context)->batch, error);
}

/* The ids that were drawn, with commas between them */
static void list_tokens(const fragment *read, buffer *text) {
    text->size = 0;
    for (int32_t i = read->prompt_size; read->tokens != NULL && i <= read->position; i++) {
        buffer_print(text, i > read->prompt_size ? ",%d" : "%d", read->tokens[i]);
    }
    buffer_add(text, "", 1);
}

static void emit(void *context, const record *finished, result_sink *out) {
    generation *state = context;
    const fragment *read = finished->data;
    const molecule written = {read->bases,    read->size,     read->source, read->given.length,
                              read->given.gc, read->given.ff, NULL};
    list_tokens(read, &state->tokens);
    if (state->tokens.failed) {
        results_fail(out);
        return;
    }
    sequencing_emit(&state->run, finished->index, &written, state->tokens.data, out);
}

static void release(void *context, record *finished) {
    (void)context;
    free(((fragment *)finished->data)->tokens);
}

/* Setting up */

static rt_status read_options(const rt_network *network, const rt_job *job, generation *state,
                              rt_error *error) {
    targets *wanted = &state->wanted;
    RT_TRY(destinations_choose(job, false, &state->run.written, error));
    RT_TRY(rules_choose(job, "generate", state->run.written.files[0], &state->rules, error));
    RT_TRY(
        sequencer_make(longest_fragment(network), job, &state->rules, &state->run.machine, error));
    RT_TRY(targets_make(network, job, &state->rules, wanted, error));
    rt_setting batch = job_setting(job, "batch");
    rt_setting depth = job_setting(job, "speculate");
    const rt_setting acceptance = job_setting(job, "acceptance");
    if (job->benchmark) {
        /* Random weights are too easy to guess for a fair figure. */
        depth = depth.given || acceptance.given ? depth : (rt_setting){.word = -1};
        if (!batch.given) {
            batch = (rt_setting){.origin = batch.origin, .word = -1, .integer = STANDARD_BATCH};
        }
        if (!job_setting(job, "count").given && wanted->table.source.path == NULL) {
            wanted->count =
                (uint64_t)(batch.word < 0 ? batch.integer : rt_device_best_rows(network->device));
        }
    }
    const bool has_prompts = wanted->table.prompt != NULL;
    if (has_prompts) {
        depth = (rt_setting){.word = -1};
        destinations_add_tokens(&state->run.written);
    }
    state->settings = (decoder_settings){
        .sampling = sampler_of(job),
        .has_prompts = has_prompts,
        .allow_short = job_setting(job, "allow_short").integer != 0,
        /* The last base is never fed back. */
        .capacity = wanted->longest_prompt + wanted->longest - 1,
        .reads = wanted->count,
        .batch = batch,
        .depth = depth,
        .acceptance = acceptance,
        /* What speculation gains depends on the weights, which a dry run does not read. */
        .never_guesses = job->dry_run != NULL,
    };
    RT_TRY(sequencing_choose_seed(&state->run, job, error));
    state->settings.sampling.seed = state->run.key;
    return RT_OK;
}

/* While the longest read is decoded, every other slot can finish this many of the shortest. */
static size_t window_for(const generation *state, int64_t slots) {
    const int64_t most_steps = state->settings.capacity;
    const int64_t shortest = state->settings.allow_short ? 1 : state->wanted.shortest;
    const int64_t fewest_steps = most_steps - state->wanted.longest + shortest;
    return (size_t)(slots * ((most_steps + decoder_delay(state->batch)) / fewest_steps + 2));
}

/* A draft can be held back, but not improved. A few guesses may fall short by luck. */
static void check_acceptance(const rt_job *job, const rt_setting *asked) {
    const double guesses = (double)job->work->guesses;
    const double accepted = (double)job->work->accepted;
    if (asked->given && accepted < (asked->number - 0.02) * guesses - 1.5 * sqrt(guesses)) {
        rt_say(job->observer, RT_WARNING,
               "%s: only %.1f%% of the guesses were accepted, since the draft is no better on this "
               "model",
               asked->origin, 100 * accepted / guesses);
    }
}

/* The data's counts stand for each option that they replace. A job that gives the option its usual
 * default would otherwise seem the same. */
static rt_status list_inputs(const rt_network *network, const rt_job *job, generation *state,
                             driver_input *inputs, rt_error *error) {
    const targets *wanted = &state->wanted;
    if (network->sizes.cells != NULL) {
        digest sum;
        RT_TRY(digest_of(&(digest_part){network->sizes.cells, size_counts_bytes(&network->sizes)},
                         1, &sum, error));
        digest_text(&sum, state->sizes_digest);
    }
    inputs[0] = (driver_input){option_conditions.key, wanted->table.source.path, NULL};
    inputs[1] = (driver_input){
        "length", wanted->distribution.is_file ? job_setting(job, "length").text : NULL,
        wanted->data_lengths != NULL ? state->sizes_digest : NULL};
    inputs[2] = (driver_input){"gc", NULL, wanted->data_gc != NULL ? state->sizes_digest : NULL};
    return RT_OK;
}

/* The report gives "data" for those options. */
static rt_status join_sequencing(const rt_job *job, generation *state, driver_task *task,
                                 rt_error *error) {
    enum { KEYS = 9 };
    static const char *const keys[KEYS] = {
        "conditions",        "length", "gc", "ff", "temperature", "top_p", "allow_short",
        "drop_out_of_range", "sample"};
    const bool is_data[KEYS] = {false, state->wanted.data_lengths != NULL,
                                state->wanted.data_gc != NULL};
    const char *listed[KEYS + 1] = {NULL};
    for (size_t i = 0, count = 0; i < KEYS; i++) {
        if (!is_data[i]) {
            listed[count++] = keys[i];
        }
    }
    RT_TRY(sequencing_join(&state->run, job,
                           (report_plan){state->wanted.longest, PRENATAL_ORIGINS, listed}, task,
                           error));
    for (size_t i = 0; i < KEYS; i++) {
        if (is_data[i] && state->run.written.report != NO_FILE) {
            tally_note(&state->run.report, keys[i], "data");
        }
    }
    return RT_OK;
}

static rt_status generate(const rt_network *network, const rt_job *job, generation *state,
                          rt_error *error) {
    RT_TRY(read_options(network, job, state, error));
    RT_TRY(decoder_create(network, &state->settings, job, &state->batch, error));
    const uint64_t skipped = state->wanted.table.rows - state->wanted.table.usable;
    driver_task task = {.name = "generate",
                        .unit = state->run.machine.mates > 1 ? "pairs" : "reads",
                        .total = state->wanted.count,
                        .record_size = sizeof(fragment) + (size_t)state->wanted.longest + 1,
                        .window = window_for(state, job->work->batch),
                        .context = state,
                        .read = read_record,
                        .admit = admit,
                        .advance = advance,
                        .emit = emit,
                        .release = release,
                        .backlog = (size_t)job->work->batch,
                        .incidental =
                            (const rt_option *const[]){&option_speculate, &option_acceptance, NULL},
                        .rules = &state->rules,
                        .skipped = &skipped};
    RT_TRY(list_inputs(network, job, state, task.inputs, error));
    RT_TRY(join_sequencing(job, state, &task, error));
    RT_TRY(driver_run(&task, job, error));
    check_acceptance(job, &state->settings.acceptance);
    return RT_OK;
}

static rt_status run(const rt_network *network, const rt_job *job, rt_error *error) {
    generation state = {.batch = NULL};
    const rt_status status = generate(network, job, &state, error);
    decoder_destroy(state.batch);
    buffer_free(&state.tokens);
    targets_free(&state.wanted);
    sequencing_free(&state.run);
    return status;
}

/* clang-format off */
static const rt_option *const options[] = {
    &option_count, &driver_output, &option_format,
    &option_length_spread, &option_drop_out_of_range, &option_gc_spread, &option_ff,
    &option_conditions, &skips_strict,
    SAMPLER_TEMPERATURE("0.95", 1000, "0 takes the likeliest base"),
    SAMPLER_TOP_P("0.96", "keep the likeliest tokens up to this probability; 1 keeps all"),
    &option_allow_short, &seed_option, &option_sample,
    SEQUENCING_OPTIONS,
    &option_batch, &option_speculate, &option_acceptance, &rules_option, DRIVER_LONG_JOB, NULL};
/* clang-format on */

const rt_task cfdna_generate = {
    .size = sizeof(rt_task),
    .name = "generate",
    .summary = "generate synthetic cell-free DNA reads",
    .options = options,
    .precision = RT_PRECISION_BF16,
    .benchmark_model = "random:cfdna",
    .run = run,
};
