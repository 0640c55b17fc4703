/* rt generate: its options, and the pieces that it hands to the driver. */
#include "driver/seed.h"
#include "driver/spool.h"
#include "reads.h"

#include <inttypes.h>
#include <math.h>

static const rt_option option_count =
    RT_OPTION("count", .letter = 'n', .type = RT_OPTION_INTEGER, .placeholder = "N",
              .fallback = "1000", .most = 1e15, .help = "how many reads");
static const rt_option option_length =
    RT_OPTION("length", .placeholder = "N|normal:MEAN,SD|plasma|FILE", .fallback = "plasma",
              .help = "the reads' lengths; plasma mixes fetal and maternal ones by --ff");
static const rt_option option_temperature =
    RT_OPTION("temperature", .type = RT_OPTION_NUMBER, .placeholder = "T", .fallback = "0.95",
              .most = 1000, .help = "0 takes the likeliest base");
static const rt_option option_top_p =
    RT_OPTION("top_p", .type = RT_OPTION_NUMBER, .placeholder = "P", .fallback = "0.96", .most = 1,
              .help = "keep the likeliest tokens up to this probability; 1 keeps all");
static const rt_option option_batch =
    RT_OPTION("batch", .type = RT_OPTION_INTEGER, .placeholder = "N|auto", .fallback = "auto",
              .words = "auto", .least = 1, .most = 1 << 22,
              .help = "reads in flight; auto is the fastest that fits");
static const rt_option option_speculate =
    RT_OPTION("speculate", .type = RT_OPTION_INTEGER, .placeholder = "N|auto", .fallback = "auto",
              .words = "auto", .most = MOST_DEPTH,
              .help = "bases to guess ahead in a pass; auto finds the fastest; on a GPU it can "
                      "change the rounding");
static const rt_option option_quality =
    RT_OPTION("quality", .type = RT_OPTION_INTEGER, .placeholder = "Q", .fallback = "30",
              .most = 93, .help = "the Phred score of every base");
static const rt_option option_allow_short =
    RT_OPTION("allow_short", .type = RT_OPTION_FLAG, .fallback = "false",
              .help = "sample from all tokens, as the original does, so reads may be short");
/* The words are in the order of read_format. */
static const rt_option option_format =
    RT_OPTION("format", .type = RT_OPTION_WORD, .words = "fastq|fasta|tsv",
              .help = "without it, the name of the output decides, or else fastq");

enum { STANDARD_BATCH = 128 };

typedef struct generation {
    conditions given;
    lengths distribution;
    decoder_settings settings;
    decoder *batch;
    read_format format;
    int32_t quality;
} generation;

static rt_setting setting_of(const rt_job *job, const rt_option *option) {
    return rt_config_get(job->config, "generate", option);
}

static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    (void)error;
    const generation *state = context;
    fragment *read = next->data;
    *end = next->index == state->settings.reads;
    read->given = state->given;
    read->given.length =
        lengths_draw(&state->distribution, state->settings.seed, next->index, &read->source);
    return RT_OK;
}

static bool admit(void *context, record *next) {
    return decoder_admit(((generation *)context)->batch, next);
}

static rt_status advance(void *context, rt_error *error) {
    return decoder_advance(((generation *)context)->batch, error);
}

static void format(void *context, const record *finished, buffer *text) {
    const generation *state = context;
    format_read(state->format, state->quality, finished, text);
}

static void warn_about_ff(const rt_job *job, const generation *state) {
    const bool is_plasma = state->distribution.is_plasma;
    if (is_plasma && isnan(state->given.ff)) {
        rt_say(job->observer, RT_NOTE, "with --ff none, every plasma read is maternal");
    } else if (!is_plasma && !isnan(state->given.ff) && setting_of(job, &option_ff).given) {
        rt_say(
            job->observer, RT_WARNING,
            "--ff with %s does nothing in the published weights; only --length plasma simulates a "
            "fetal fraction",
            state->distribution.shortest == state->distribution.longest ? "one fixed length"
                                                                        : "this --length");
    }
}

/* The summary lets the user see at once if a file's columns were not what they seemed. */
static rt_status check_length_file(const rt_job *job, const char *path, const lengths *found,
                                   rt_error *error) {
    RT_TRY(spool_check_input(setting_of(job, &driver_output).text, path, error));
    rt_say(job->observer, RT_NOTE, "%s: %" PRId64 " to %" PRId64 " bases, mean %.1f", path,
           found->shortest, found->longest, lengths_mean(found));
    return RT_OK;
}

static read_format choose_format(const rt_job *job) {
    const rt_setting word = setting_of(job, &option_format);
    const char *path = setting_of(job, &driver_output).text;
    read_format format;
    if (!format_for(path, &format) && !word.given) {
        rt_say(job->observer, RT_WARNING,
               "%s will be FASTQ; the other endings are .fasta and .tsv, and .gz compresses", path);
    }
    return word.given ? (read_format)word.word : format;
}

static rt_status read_options(const rt_network *network, const rt_job *job, generation *state,
                              rt_error *error) {
    rt_setting length = setting_of(job, &option_length);
    rt_setting count = setting_of(job, &option_count);
    rt_setting batch = setting_of(job, &option_batch);
    rt_setting depth = setting_of(job, &option_speculate);
    if (job->benchmark) {
        /* Random weights are too easy to guess for a fair figure. */
        depth = depth.given ? depth : (rt_setting){.word = -1};
        length.text = length.given ? length.text : "165";
        if (!batch.given) {
            batch = (rt_setting){.origin = batch.origin, .word = -1, .integer = STANDARD_BATCH};
        }
        if (!count.given) {
            count.integer = batch.word < 0 ? batch.integer : rt_device_best_rows(network->device);
        }
    }
    state->format = choose_format(job);
    state->quality = (int32_t)setting_of(job, &option_quality).integer;
    state->given = conditions_from(job->config, "generate");
    RT_TRY(lengths_make(network, length, state->given.ff, &state->distribution, error));
    if (state->distribution.is_file) {
        RT_TRY(check_length_file(job, length.text, &state->distribution, error));
    }
    warn_about_ff(job, state);

    int32_t prompt[LONGEST_PROMPT];
    state->settings = (decoder_settings){
        .temperature = (float)setting_of(job, &option_temperature).number,
        .top_p = (float)setting_of(job, &option_top_p).number,
        .allow_short = setting_of(job, &option_allow_short).integer != 0,
        /* The last base is never fed back. */
        .capacity = conditions_prompt(&state->given, prompt) + state->distribution.longest - 1,
        .reads = (uint64_t)count.integer,
        .batch = batch,
        .depth = depth,
    };
    return seed_choose(job, "generate", &state->settings.seed, error);
}

/* While the longest read is in flight, every other slot can finish this many of the shortest. */
static size_t window_for(const generation *state, int64_t slots) {
    const int64_t most_steps = state->settings.capacity;
    const int64_t shortest = state->settings.allow_short ? 1 : state->distribution.shortest;
    const int64_t fewest_steps = most_steps - state->distribution.longest + shortest;
    return (size_t)(slots * ((most_steps + decoder_delay(state->batch)) / fewest_steps + 2));
}

static rt_status generate(const rt_network *network, const rt_job *job, generation *state,
                          rt_error *error) {
    RT_TRY(read_options(network, job, state, error));
    RT_TRY(decoder_create(network, &state->settings, job, &state->batch, error));
    const driver_task task = {.name = "generate",
                              .unit = "reads",
                              .total = state->settings.reads,
                              .header = format_header(state->format),
                              .record_size = sizeof(fragment) + (size_t)state->distribution.longest,
                              .window = window_for(state, job->work->batch),
                              .context = state,
                              .read = read_record,
                              .admit = admit,
                              .advance = advance,
                              .format = format,
                              .backlog = (size_t)job->work->batch};
    return driver_run(&task, job, error);
}

static rt_status run(const rt_network *network, const rt_job *job, rt_error *error) {
    generation state = {.batch = NULL};
    const rt_status status = generate(network, job, &state, error);
    decoder_destroy(state.batch);
    lengths_free(&state.distribution);
    return status;
}

const rt_task cfdna_generate = {
    .size = sizeof(rt_task),
    .name = "generate",
    .summary = "generate synthetic cell-free DNA reads",
    .options =
        (const rt_option *const[]){&option_count, &driver_output, &option_format, &option_length,
                                   &option_gc, &option_ff, &option_temperature, &option_top_p,
                                   &seed_option, &option_batch, &option_speculate, &option_quality,
                                   &option_allow_short, NULL},
    .precision = RT_PRECISION_BF16,
    .benchmark_model = "random:cfdna",
    .run = run,
};
