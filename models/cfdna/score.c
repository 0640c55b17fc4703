/* rt score: each read's log-likelihood, among the reads of its length. */
#include "driver/driver.h"
#include "driver/rules.h"
#include "driver/standard_input.h"
#include "formats/sequence_reader.h"
#include "packed.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static const rt_option option_input =
    RT_OPTION("input", .placeholder = "FILE", .is_operand = true, .record_fields = "sequence",
              .help = "FASTQ or FASTA, plain or gzip; - is standard input");
static const rt_option option_gc =
    RT_OPTION("gc", .type = RT_OPTION_NUMBER, .placeholder = "X|none|own", .fallback = "none",
              .words = "none|own", .most = 1,
              .help = "the GC fraction that the model is told; own is each read's");

static const result_field fields[] = {{"id", .type = RT_FIELD_TEXT},
                                      {"length", .type = RT_FIELD_I64},
                                      {"rt_method", .type = RT_FIELD_TEXT},
                                      {"rt_score", .type = RT_FIELD_F64},
                                      {0}};

typedef struct scored {
    buffer id, bases;
    double score;
    int32_t first_row, end_row;
} scored;

typedef struct scoring {
    const rt_network *network;
    sequence_reader reads;
    conditions given;
    bool measures_gc;

    rt_program *program;
    int64_t most_rows;
    packed batch;
    float *log_probabilities; /* of each row's target */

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

static rt_status skip_if_unusable(void *context, const fasta_record *read, rt_error *error) {
    scoring *state = context;
    rt_error fault;
    return check_read(state->network, read, &fault) == RT_OK
               ? RT_OK
               : sequence_reader_skip(&state->reads, read->line, error, "%s", fault.message);
}

static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    sequence_reader *reads = &((scoring *)context)->reads;
    scored *item = next->data;
    fasta_record read;
    RT_TRY(sequence_reader_next(reads, &read, error));
    *end = read.header == NULL;
    if (*end) {
        return RT_OK;
    }
    next->cost = read.count + LONGEST_PROMPT;
    next->origin = source_origin(reads->from, read.line);
    buffer_add(&item->id, reads->id.data, reads->id.size);
    add_base_tokens(&item->bases, read.letters, read.count);
    if (item->id.failed || item->bases.failed) {
        release(context, next);
        return RT_FAIL_MEMORY(error);
    }
    return RT_OK;
}

static rt_status rewind_input(void *context, rt_error *error) {
    (void)error;
    sequence_reader_rewind(&((scoring *)context)->reads);
    return RT_OK;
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
    given.gc = state->measures_gc ? gc_share(bases, given.length) : given.gc;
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

static void emit(void *context, const record *finished, result_sink *out) {
    (void)context;
    const scored *item = finished->data;
    results_add(out, (result_value[]){{.text = item->id.data},
                                      {.integer = (int64_t)item->bases.size},
                                      {.text = "likelihood"},
                                      {.number = item->score}});
}

static rt_status conclude(void *context, rt_error *error) {
    return sequence_reader_conclude(&((scoring *)context)->reads, "reads", error);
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
    sequence_reader *reads = &state->reads;
    *reads = (sequence_reader){
        source_of(job, &option_input), skips_for(job, "score"), .renaming = RENAME_NEVER,
        .takes_fastq = true,           .context = state,        .check = skip_if_unusable};
    if (reads->from.path == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "a cfDNA model scores reads, as in 'rt score reads.fastq'");
    }
    state->given = conditions_from(job);
    state->measures_gc = job_setting(job, "gc").word == 1;
    rule_set rules;
    RT_TRY(rules_choose(job, "score", (driver_file){.path = job_setting(job, "output").text},
                        &rules, error));
    RT_TRY(fasta_open_reads(reads->from, FASTA_LIMITS, job->observer, &reads->file, error));
    RT_TRY(
        rt_program_create(state->network->device, build, state->network, &state->program, error));
    RT_TRY(choose_rows(state, error));
    const driver_task task = {.name = "score",
                              .unit = "reads",
                              .record_size = sizeof(scored),
                              .window = (size_t)state->most_rows / 2,
                              .context = state,
                              .read = read_record,
                              .admit = admit,
                              .advance = advance,
                              .check = check,
                              .emit = emit,
                              .release = release,
                              .conclude = conclude,
                              .files = {{fields, .usual = "csv"}},
                              .rewind = rewind_input,
                              .inputs = {{"input", reads->from.path, NULL}},
                              .rules = &rules,
                              .skipped = &reads->skipped.count};
    return driver_run(&task, job, error);
}

static rt_status run(const rt_network *network, const rt_job *job, rt_error *error) {
    scoring state = {.network = network, .work = job->work};
    const rt_status status = score(&state, job, error);
    sequence_reader_close(&state.reads);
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
    .options = (const rt_option *const[]){&option_input, &driver_output, &option_gc, &option_ff,
                                          &skips_strict, &rules_option, DRIVER_LONG_JOB, NULL},
    .precision = RT_PRECISION_F32,
    .benchmark_input = benchmark_input,
    .run = run,
};
