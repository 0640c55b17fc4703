/* rt fold: a structure for each sequence, one sequence a step. */
#include "batch.h"
#include "driver/rules.h"
#include "layers/noise.h"
#include "results.h"

#include <inttypes.h>

static const rt_option option_input =
    RT_OPTION("input", .placeholder = "FILE", .is_operand = true,
              .help = "FASTA, RNAfold's output, or a table of target_id and sequence");
static const rt_option option_output = RT_OPTION(
    "output", .is_output = true, .letter = 'o', .placeholder = "FOLDER|FILE",
    .help = "a folder, or a file named .csv, .tsv or .pdb; else the table goes to standard output");
static const rt_option option_length = RT_OPTION(
    "length", .type = RT_OPTION_INTEGER, .placeholder = "N", .fallback = "300", .least = 1,
    .most = CHAIN_MOST_RESIDUES, .help = "of the random sequences of a benchmark with no input");
static const rt_option option_count =
    RT_OPTION("count", .letter = 'n', .type = RT_OPTION_INTEGER, .placeholder = "N",
              .fallback = "20", .least = 1, .most = INT32_MAX, .help = "how many of them");

typedef struct folding {
    const rt_network *network;
    const rt_job *job;
    const char *path; /* NULL for random sequences */
    id_rule rule;
    result_format format;
    rule_set rules;
    skips skipped, unfit;
    sequences file;
    feature_sources sources;
    features found;
    batch inputs;
    rt_program *program;
    uint64_t room;
    int64_t longest_fit[2]; /* so far, without features of pairs and with them */
    record *current;
    uint64_t count;
    uint64_t having[KIND_COUNT]; /* the sequences with each kind of feature */
} folding;

static rt_setting setting(const folding *state, const rt_option *option) {
    return rt_config_get(state->job->config, "fold", option);
}

static void build(rt_graph *graph, const rt_shape *sizes, const void *context) {
    const folding *state = context;
    const rt_network *network = state->network;
    folded structure;
    build_structure(graph, network, sizes, &(training_pass){0}, &structure);
    rt_graph_output(graph, structure.placed[network->sizes.iterations - 1].origin);
    const rt_value odds =
        rt_unary(graph, RT_UNARY_EXP,
                 rt_unary(graph, RT_UNARY_NEGATE, build_confidence(graph, network, &structure)));
    rt_graph_output(graph,
                    rt_divide(graph, rt_float(graph, 1), rt_add(graph, odds, rt_float(graph, 1))));
    if (state->format == FORMAT_TSV) {
        rt_graph_output(graph, build_angles(graph, network, &structure));
    }
}

/* Reading */

static void release(void *context, record *finished) {
    (void)context;
    result *item = finished->data;
    rna_free(&item->chain);
    free(item->points);
}

static rt_status draw_sequence(const folding *state, uint64_t index, rna *drawn, rt_error *error) {
    drawn->length = (int64_t)index < setting(state, &option_count).integer
                        ? (int32_t)setting(state, &option_length).integer
                        : 0;
    for (int32_t i = 0; i < drawn->length; i++) {
        buffer_add(
            &drawn->letters,
            &"ACGU"[noise_words(0, NOISE_EXAMPLES, index, (uint64_t)i, 0).word[0] % BASE_COUNT], 1);
    }
    buffer_add(&drawn->letters, "", 1);
    buffer_add(&drawn->id, "random", sizeof "random");
    return drawn->letters.failed || drawn->id.failed ? RT_FAIL_MEMORY(error) : RT_OK;
}

/* Its features are read here too, so that a faulty file leaves it out before it is numbered. */
static rt_status read_usable(folding *state, rna *next, rt_error *error) {
    for (;;) {
        RT_TRY(sequences_read(&state->file, next, error));
        if (next->length == 0) {
            return RT_OK;
        }
        rt_status status = find_pairs(&state->sources, next, error);
        status =
            status == RT_OK ? features_read(&state->sources, next, &state->found, error) : status;
        if (status != RT_ERROR_INPUT) {
            return status;
        }
        const rt_error cause = *error;
        RT_TRY(skips_add(&state->skipped, error, "%s", cause.message));
    }
}

static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    folding *state = context;
    rna *given = &((result *)next->data)->chain;
    const rt_status status = state->path != NULL ? read_usable(state, given, error)
                                                 : draw_sequence(state, next->index, given, error);
    *end = status == RT_OK && given->length == 0;
    if (status != RT_OK || *end) {
        release(state, next);
        return status;
    }
    /* A residue's own work is about that of 40 pairs. */
    next->cost = (uint64_t)given->length * ((uint64_t)given->length + 40);
    if (!state->skipped.muted) {
        state->count++;
        features_count(&state->found, state->having);
    }
    return RT_OK;
}

static rt_status rewind_input(void *context, rt_error *error) {
    folding *state = context;
    sequences_close(&state->file);
    state->skipped.muted = true;
    return sequences_open(&state->file, state->path, state->rule, &state->skipped, error);
}

static const char *id_of(const record *given) {
    return ((const result *)given->data)->chain.id.data;
}

static rt_status conclude(void *context, rt_error *error) {
    const folding *state = context;
    for (int32_t kind = 0; state->network->features >= 0 && kind < KIND_COUNT; kind++) {
        const bool is_learnt = (state->network->features >> kind & 1) != 0;
        const uint64_t unlike =
            is_learnt ? state->count - state->having[kind] : state->having[kind];
        if (unlike > 0) {
            rt_say(state->job->observer, RT_WARNING,
                   "the model learnt with%s %s, which %" PRIu64 " of %" PRIu64
                   " sequences %s; see --pairs and --features",
                   is_learnt ? "" : "out", betarho_kinds[kind], unlike, state->count,
                   is_learnt ? "lack" : "have");
        }
    }
    return skips_conclude(&state->skipped, state->count, "sequences", state->file.name, error);
}

/* Folding. The window is one record, so the features that were last read are its own. */

static bool admit(void *context, record *next) {
    ((folding *)context)->current = next;
    return true;
}

/* A shorter chain can take a little more, since its values are placed otherwise. */
static rt_status check_room(folding *state, int64_t padded, rt_error *error) {
    const rna *given = &((result *)state->current->data)->chain;
    uint64_t bytes;
    RT_TRY(rt_program_measure(state->program, RT_SHAPE(1, padded, state->found.kinds != 0), &bytes,
                              error));
    if (bytes + bytes / 8 <= state->room) {
        state->longest_fit[state->found.kinds != 0] = padded;
    }
    state->current->has_failed = bytes > state->room;
    char texts[2][RT_SIZE_TEXT];
    return !state->current->has_failed
               ? RT_OK
               : skips_add(&state->unfit, error,
                           "'%.200s': its %d residues need %s of memory, but %s is free",
                           given->id.data, given->length, rt_size_text(bytes, texts[0]),
                           rt_size_text(state->room, texts[1]));
}

static rt_status run_model(folding *state, result *item, int64_t padded, rt_error *error) {
    const size_t count = (size_t)padded;
    const size_t numbers = count * (state->format == FORMAT_TSV ? 4 + 2 * ANGLE_COUNT : 4);
    float *values = calloc(numbers, sizeof *values);
    if (values == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    item->points = (point *)(void *)values;
    item->confidences = values + 3 * count;
    item->angles = values + 4 * count;
    item->is_random = state->network->path == NULL;
    rt_shape sizes;
    rt_source inputs[FORWARD_INPUTS];
    batch_start(&state->inputs, padded);
    batch_add(&state->inputs, &item->chain, &state->found, 0,
              (chain_counts){.length = item->chain.length});
    RT_TRY(batch_seal(&state->inputs, state->network, &sizes, inputs, error));
    const rt_target outputs[] = {{item->points, count * sizeof(point)},
                                 {item->confidences, count * sizeof(float)},
                                 {item->angles, count * sizeof(float[2 * ANGLE_COUNT])}};
    RT_TRY(rt_program_run(state->program, sizes, inputs, FORWARD_INPUTS, outputs,
                          state->format == FORMAT_TSV ? 3 : 2, error));
    for (size_t i = 0; i < numbers; i++) {
        if (!isfinite(values[i])) {
            return RT_FAIL(error, RT_ERROR_NUMERIC,
                           "the structure of '%.200s' is not finite; check the weights",
                           item->chain.id.data);
        }
    }
    state->job->work->flops += betarho_flops(state->network, item->chain.length);
    return RT_OK;
}

static rt_status advance(void *context, rt_error *error) {
    folding *state = context;
    result *item = state->current->data;
    const int64_t padded = batch_padded(state->network->device, item->chain.length);
    state->current->done = true;
    if (padded > state->longest_fit[state->found.kinds != 0]) {
        RT_TRY(check_room(state, padded, error));
    }
    return state->current->has_failed ? RT_OK : run_model(state, item, padded, error);
}

static void format(void *context, const record *finished, buffer *text) {
    if (!finished->has_failed) {
        results_write(((const folding *)context)->format, finished->data, text);
    }
}

static rt_status fold(folding *state, rt_error *error) {
    const rt_job *job = state->job;
    if (state->path == NULL && !job->benchmark) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "fold needs a file of sequences, as in 'rt fold rna.fasta -o out/'");
    }
    const char *output = setting(state, &option_output).text;
    state->format = job->benchmark ? FORMAT_CSV : results_format(job, output);
    driver_file first = results_file(state->format);
    first.path = output;
    RT_TRY(rules_choose(job, "fold", first, &state->rules, error));
    state->skipped.rules = &state->rules;
    RT_TRY(feature_sources_open(&state->sources, job, "fold", state->rule, &state->skipped, error));
    RT_TRY(state->path != NULL
               ? sequences_open(&state->file, state->path, state->rule, &state->skipped, error)
               : RT_OK);
    RT_TRY(sequences_compare_rules(&state->file, error));
    char features_digest[RT_DIGEST_TEXT];
    const bool is_digested = state->sources.folder != NULL && output != NULL;
    RT_TRY(is_digested ? feature_sources_digest(&state->sources, features_digest, error) : RT_OK);
    RT_TRY(rt_program_create(state->network->device, build, state, &state->program, error));
    state->room = rt_device_room(state->network->device);
    job->work->batch = 1;
    const driver_task task = {
        .name = "fold",
        .unit = "sequences",
        .header = results_header(state->format),
        .record_size = sizeof(result),
        .window = 1,
        .context = state,
        .read = read_record,
        .admit = admit,
        .advance = advance,
        .format = format,
        .release = release,
        .conclude = conclude,
        .output = &option_output,
        .files = {results_file(state->format)},
        .rewind = rewind_input,
        .id_of = id_of,
        .inputs = {{"input", .path = state->path},
                   {"pairs", .path = state->sources.path},
                   {"features", .digest = is_digested ? features_digest : NULL}},
        .incidental = (const rt_option *const[]){&option_length, &option_count, NULL},
        .rules = &state->rules,
        .skipped = &state->skipped.count};
    return driver_run(&task, job, error);
}

static rt_status run(const rt_network *network, const rt_job *job, rt_error *error) {
    folding state = {.network = network, .job = job, .skipped = skips_for(job, "fold")};
    state.unfit = state.skipped;
    state.path = setting(&state, &option_input).text;
    state.rule = (id_rule)setting(&state, &ids_option).word;
    const rt_status status = fold(&state, error);
    rt_program_destroy(state.program);
    sequences_close(&state.file);
    feature_sources_close(&state.sources);
    features_free(&state.found);
    buffers_free(state.inputs.inputs, FORWARD_INPUTS);
    return status;
}

const rt_task betarho_fold = {
    .size = sizeof(rt_task),
    .name = "fold",
    .summary = "predict RNA structures",
    .options =
        (const rt_option *const[]){&option_input, &option_output, &results_option, &option_pairs,
                                   &option_features, &ids_option, &skips_strict, &rules_option,
                                   DRIVER_LONG_JOB, &option_length, &option_count, NULL},
    .precision = RT_PRECISION_F32,
    .benchmark_model = "random:betarho",
    .run = run,
};
