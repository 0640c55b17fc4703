/* rt generate: its options, and the callbacks that it gives to the driver. */
#include "driver/rules.h"
#include "driver/seed.h"
#include "driver/shard.h"
#include "formats/digest.h"
#include "output.h"
#include "report/numbers.h"
#include "report/page.h"
#include "targets.h"

#include <inttypes.h>
#include <math.h>

static const rt_option option_batch =
    RT_OPTION("batch", .type = RT_OPTION_INTEGER, .placeholder = "N|auto", .fallback = "auto",
              .words = "auto", .least = 1, .most = 1 << 22,
              .help = "reads in flight; auto is the fastest that fits");
static const rt_option option_speculate =
    RT_OPTION("speculate", .type = RT_OPTION_INTEGER, .placeholder = "N|auto", .fallback = "auto",
              .words = "auto", .most = MOST_DEPTH,
              .help = "bases to guess ahead in a pass; auto finds the fastest; on a GPU it can "
                      "change the rounding");
static const rt_option option_acceptance =
    RT_OPTION("acceptance", .type = RT_OPTION_NUMBER, .placeholder = "X", .most = 1,
              .help = "for timing: turn down right guesses, so that only this share is accepted");
static const rt_option option_allow_short =
    RT_OPTION("allow_short", .type = RT_OPTION_FLAG, .fallback = "false",
              .help = "sample from all tokens, as the original does, so reads may be short");

enum { STANDARD_BATCH = 128 };

typedef struct generation {
    rule_set rules;
    targets wanted;
    decoder_settings settings;
    decoder *batch;
    sequencer machine;
    destinations written;
    tally report; /* zeroed if there is none */
    bool is_partial;
    char profile_digests[MOST_MATES][RT_DIGEST_TEXT];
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

static void emit(void *context, const record *finished, result_sink *out) {
    generation *state = context;
    destinations_emit(&state->written, &state->machine, state->settings.sampling.seed, finished,
                      out);
    if (state->written.report != NO_FILE) {
        tally_add(&state->report, finished->data);
    }
}

static void release(void *context, record *finished) {
    (void)context;
    free(((fragment *)finished->data)->tokens);
}

static void save(void *context, buffer *text) {
    numbers_write(&((generation *)context)->report, NULL, true, text);
}

static rt_status restore(void *context, const void *text, size_t size, rt_error *error) {
    return numbers_add(&((generation *)context)->report, text, size, error);
}

static rt_status finish(void *context, buffer *text, rt_error *error) {
    const generation *state = context;
    buffer *page = &text[state->written.report];
    page_write(&state->report, state->is_partial, page);
    return page->failed ? RT_FAIL_MEMORY(error) : RT_OK;
}

/* Setting up */

static rt_status read_options(const rt_network *network, const rt_job *job, generation *state,
                              rt_error *error) {
    targets *wanted = &state->wanted;
    RT_TRY(destinations_choose(job, &state->written, error));
    RT_TRY(rules_choose(job, "generate", state->written.files[0], &state->rules, error));
    RT_TRY(sequencer_make(network, job, &state->rules, &state->machine, error));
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
        destinations_add_tokens(&state->written);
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
    return seed_for_job(job, "generate", state->written.files[0].path,
                        &state->settings.sampling.seed, error);
}

/* Without the folders of an absolute path, which differ from node to node. */
static const char *short_name(const char *path) {
    const char *slash = path[0] == '/' ? memrchr(path, '/', strlen(path) - 1) : NULL;
    return slash != NULL ? slash + 1 : path;
}

/* The page lists only what defines the fragments, so it is the same however the job was run. */
static rt_status start_report(const rt_job *job, generation *state, rt_error *error) {
    static const char *const listed[] = {"conditions",  "length",           "gc",
                                         "ff",          "temperature",      "top_p",
                                         "allow_short", "drop_out_of_range"};
    RT_TRY(tally_make(state->wanted.longest, &state->report, error));
    char seed[32];
    snprintf(seed, sizeof seed, "%" PRIu64, state->settings.sampling.seed);
    rt_provenance from = {.size = sizeof from};
    RT_TRY(rt_job_provenance(job, &from, error));
    tally_note(&state->report, "model", short_name(from.model_path));
    tally_note(&state->report, "seed", seed);
    for (size_t i = 0; i < sizeof listed / sizeof listed[0]; i++) {
        const char *text = job_setting(job, listed[i]).text;
        if (text != NULL) {
            tally_note(&state->report, listed[i], text);
        }
    }
    tally_note(&state->report, "model_sha256", from.weights_digest);
    shard part;
    RT_TRY(shard_asked(job, "generate", &part, error));
    if (part.count > 1) {
        snprintf(state->report.shard, sizeof state->report.shard, "%" PRIu64 "/%" PRIu64,
                 part.index, part.count);
    }
    state->is_partial = part.count > 1 || (job->lane != NULL && job->lane->count > 1);
    return RT_OK;
}

/* What was learnt stands for a profile's file, which may be huge or a pipe. */
static rt_status list_inputs(const rt_job *job, generation *state, driver_input *inputs,
                             rt_error *error) {
    *inputs++ = (driver_input){option_conditions.key, state->wanted.table.source.path, NULL};
    if (state->wanted.distribution.is_file) {
        *inputs++ = (driver_input){option_length.key, job_setting(job, "length").text, NULL};
    }
    for (int32_t mate = 0; mate < MOST_MATES; mate++) {
        const quality_profile *profile = &state->machine.profiles[mate];
        const rt_setting file = job_setting(job, option_profiles[mate].key);
        if (profile->is_file && file.given) {
            const size_t size = (size_t)profile->cycles * sizeof *profile->weights;
            digest sum;
            RT_TRY(digest_of(&(digest_part){profile->weights, size}, 1, &sum, error));
            *inputs++ = (driver_input){option_profiles[mate].key, file.text,
                                       digest_text(&sum, state->profile_digests[mate])};
        }
    }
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

static rt_status generate(const rt_network *network, const rt_job *job, generation *state,
                          rt_error *error) {
    RT_TRY(read_options(network, job, state, error));
    RT_TRY(decoder_create(network, &state->settings, job, &state->batch, error));
    const uint64_t skipped = state->wanted.table.rows - state->wanted.table.usable;
    driver_task task = {.name = "generate",
                        .unit = state->machine.mates > 1 ? "pairs" : "reads",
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
                        .skipped = &skipped,
                        .seed = &state->settings.sampling.seed};
    memcpy(task.files, state->written.files, sizeof task.files);
    RT_TRY(list_inputs(job, state, task.inputs, error));
    if (state->written.report != NO_FILE) {
        RT_TRY(start_report(job, state, error));
        task.save = save;
        task.restore = restore;
        task.finish = finish;
    }
    RT_TRY(driver_run(&task, job, error));
    check_acceptance(job, &state->settings.acceptance);
    return RT_OK;
}

static rt_status run(const rt_network *network, const rt_job *job, rt_error *error) {
    generation state = {.batch = NULL};
    const rt_status status = generate(network, job, &state, error);
    decoder_destroy(state.batch);
    tally_free(&state.report);
    targets_free(&state.wanted);
    destinations_free(&state.written);
    sequencer_free(&state.machine);
    return status;
}

/* clang-format off */
static const rt_option *const options[] = {
    &option_count, &driver_output, &option_format,
    &option_length, &option_drop_out_of_range, &option_gc_spread, &option_ff,
    &option_conditions, &skips_strict,
    SAMPLER_TEMPERATURE("0.95", 1000, "0 takes the likeliest base"),
    SAMPLER_TOP_P("0.96", "keep the likeliest tokens up to this probability; 1 keeps all"),
    &option_allow_short, &seed_option,
    &option_paired, &option_output2, &option_interleaved, &option_adapters[0], &option_adapters[1],
    &option_quality, &option_profiles[0], &option_profiles[1],
    &option_truth, &option_report,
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
