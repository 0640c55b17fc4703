/* rt score: each read's log-likelihood, among the reads of its length. */
#include "driver/driver.h"
#include "driver/rules.h"
#include "driver/standard_input.h"
#include "formats/ids.h"
#include "formats/names.h"
#include "packed.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static const rt_option option_input =
    RT_OPTION("input", .placeholder = "FILE", .is_operand = true,
              .help = "FASTQ or FASTA, plain or gzip; - is standard input");
static const rt_option option_own_gc =
    RT_OPTION("gc", .type = RT_OPTION_NUMBER, .placeholder = "X|none|own", .fallback = "none",
              .words = "none|own", .most = 1,
              .help = "the GC fraction that the model is told; own is each read's");

typedef struct scored {
    buffer id, bases;
    double score;
    int32_t first_row, end_row;
} scored;

typedef struct scoring {
    const rt_network *network;
    const char *path, *source;
    fasta *file;
    skips skipped;
    conditions given;
    bool takes_own_gc;
    char separator;
    rt_program *program;
    int64_t most_rows;
    packed batch;
    float *log_probabilities; /* of each row's target */
    uint64_t count;
    rt_work *work;
} scoring;

static void build(rt_graph *graph, const rt_shape *sizes, const void *network) {
    rt_value targets;
    const rt_value logits = packed_build(graph, network, sizes, &(training_pass){0}, &targets);
    const rt_value log_probabilities =
        layer_log_softmax(graph, rt_slice(graph, logits, 1, 0, BASE_COUNT));
    rt_graph_output(graph, layer_pick(graph, log_probabilities, targets));
}

static void release(void *context, record *finished) {
    (void)context;
    scored *item = finished->data;
    buffer_free(&item->id);
    buffer_free(&item->bases);
}

static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    scoring *state = context;
    scored *item = next->data;
    fasta_record read;
    rt_status status;
    do {
        status = fasta_read(state->file, &read, error);
        *end = status == RT_OK && read.header == NULL;
        if (status == RT_OK && !*end) {
            status = take_read(state->network, &read, state->source, &state->skipped, &item->bases,
                               error);
        }
    } while (status == RT_OK && !*end && item->bases.size == 0);
    if (status == RT_OK && !*end) {
        ids_find(ID_WORD, &read, &item->id);
        state->count++;
        next->cost = item->bases.size + LONGEST_PROMPT;
        status = item->id.failed ? RT_FAIL_MEMORY(error) : RT_OK;
    }
    if (status != RT_OK) {
        release(state, next);
    }
    return status;
}

static rt_status rewind_input(void *context, rt_error *error) {
    scoring *state = context;
    fasta_close(state->file);
    state->file = NULL;
    state->skipped.muted = true;
    return fasta_open_reads(source_file(state->path), FASTA_MOST_LETTERS, NULL, &state->file,
                            error);
}

static bool admit(void *context, record *next) {
    scoring *state = context;
    scored *item = next->data;
    const uint8_t *bases = (const uint8_t *)item->bases.data;
    conditions given = state->given;
    given.length = (int64_t)item->bases.size;
    if (state->batch.rows + LONGEST_PROMPT + given.length > state->most_rows) {
        return false;
    }
    given.gc = state->takes_own_gc ? gc_share(bases, given.length) : given.gc;
    item->first_row = state->batch.rows;
    packed_add(&state->batch, state->network, &given, bases, false);
    item->end_row = state->batch.rows;
    return true;
}

static rt_status advance(void *context, rt_error *error) {
    scoring *state = context;
    rt_shape sizes;
    rt_source inputs[PACKED_INPUTS];
    count_products(state->network, state->batch.rows, state->work);
    RT_TRY(packed_seal(&state->batch, state->network->device, &sizes, inputs, error));

    const rt_target output = {state->log_probabilities, (size_t)sizes.extent[0] * sizeof(float)};
    return rt_program_run(state->program, sizes, inputs, PACKED_INPUTS, &output, 1, error);
}

static rt_status check(void *context, record *pending, rt_error *error) {
    const scoring *state = context;
    scored *item = pending->data;
    for (int32_t row = item->first_row; row < item->end_row; row++) {
        item->score += state->log_probabilities[row];
    }
    pending->done = true;
    return isfinite(item->score)
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_NUMERIC,
                         "the score of '%.200s' is not finite; check the weights", item->id.data);
}

static void format(void *context, const record *finished, buffer *text) {
    const scoring *state = context;
    const scored *item = finished->data;
    buffer_add_field(text, item->id.data, state->separator);
    buffer_print(text, "%c%zu%clikelihood%c%.9g\n", state->separator, item->bases.size,
                 state->separator, state->separator, item->score);
}

static rt_status conclude(void *context, rt_error *error) {
    const scoring *state = context;
    return skips_conclude(&state->skipped, state->count, "reads", state->source, error);
}

static rt_status choose_rows(scoring *state, rt_error *error) {
    const rt_network *network = state->network;
    const uint64_t room = rt_device_room(network->device);
    for (state->most_rows = network->positions + 4 * rt_device_best_rows(network->device);
         state->most_rows >= 2 * network->positions; state->most_rows /= 2) {
        const int64_t rows = rt_device_bucket(network->device, state->most_rows);
        uint64_t bytes;
        RT_TRY(rt_program_measure(state->program, RT_SHAPE(rows, rows / 2), &bytes, error));
        if (bytes <= room) {
            break;
        }
    }
    state->log_probabilities =
        malloc((size_t)rt_device_bucket(network->device, state->most_rows) * sizeof(float));
    return state->log_probabilities != NULL ? RT_OK : RT_FAIL_MEMORY(error);
}

static rt_status score(scoring *state, const rt_job *job, rt_error *error) {
    const char *input = rt_config_get(job->config, "score", &option_input).text;
    const char *output = rt_config_get(job->config, "score", &driver_output).text;
    if (input == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "a cfDNA model scores reads, as in 'rt score reads.fastq'");
    }
    const rt_setting gc = rt_config_get(job->config, "score", &option_own_gc);
    const rt_setting ff = rt_config_get(job->config, "score", &option_ff);
    state->given = (conditions){0, gc.word < 0 ? gc.number : NAN, ff.word < 0 ? ff.number : NAN};
    state->takes_own_gc = gc.word == 1;
    state->path = input;
    state->source = input_name(input);
    rule_set rules;
    RT_TRY(rules_choose(job, "score", (driver_file){.path = output}, &rules, error));
    state->separator = rules_own_separator(&rules, output);
    RT_TRY(fasta_open_reads(source_file(input), FASTA_MOST_LETTERS, job->observer, &state->file,
                            error));
    RT_TRY(
        rt_program_create(state->network->device, build, state->network, &state->program, error));
    RT_TRY(choose_rows(state, error));
    const driver_task task = {.name = "score",
                              .unit = "reads",
                              .header = state->separator == ','
                                            ? "id,length,rt_method,rt_score\n"
                                            : "id\tlength\trt_method\trt_score\n",
                              .record_size = sizeof(scored),
                              .window = (size_t)state->most_rows / 2,
                              .context = state,
                              .read = read_record,
                              .admit = admit,
                              .advance = advance,
                              .check = check,
                              .format = format,
                              .release = release,
                              .conclude = conclude,
                              .files = {{.format = state->separator == ',' ? "csv" : "tsv"}},
                              .rewind = rewind_input,
                              .inputs = {{"input", input, NULL}},
                              .rules = &rules,
                              .skipped = &state->skipped.count};
    return driver_run(&task, job, error);
}

static rt_status run(const rt_network *network, const rt_job *job, rt_error *error) {
    scoring state = {.network = network, .skipped = skips_for(job, "score"), .work = job->work};
    const rt_status status = score(&state, job, error);
    fasta_close(state.file);
    rt_program_destroy(state.program);
    buffers_free(state.batch.inputs, PACKED_INPUTS);
    free(state.log_probabilities);
    return status;
}

static rt_status benchmark_input(const rt_network *network, const rt_benchmark_input *to,
                                 rt_error *error) {
    return standard_give_dna(to, "input", standard_count(network->device, 16),
                             benchmark_length(network), error);
}

const rt_task cfdna_score = {
    .size = sizeof(rt_task),
    .name = "score",
    .summary = "give each read's log-likelihood",
    .options = (const rt_option *const[]){&option_input, &driver_output, &option_own_gc, &option_ff,
                                          &skips_strict, &rules_option, DRIVER_LONG_JOB, NULL},
    .precision = RT_PRECISION_F32,
    .benchmark_input = benchmark_input,
    .run = run,
};
