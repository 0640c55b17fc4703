/* rt fold: a structure for each sequence, one sequence a step. */
#include "driver/paths.h"
#include "driver/rules.h"
#include "folding/alignments.h"
#include "folding/outputs.h"
#include "formats/names.h"
#include "layers/noise.h"

#include <inttypes.h>

const rt_option fold_input =
    RT_OPTION("input", .placeholder = "FILE", .is_operand = true, .record_fields = "sequence",
              .help = "FASTA, RNAfold's output, or a table of id and sequence");
const rt_option fold_alignments =
    RT_OPTION("alignments", .placeholder = "FOLDER|FILE",
              .help = "has ID.a3m for each sequence; such a folder or file may be the input too");
const rt_option fold_length = RT_OPTION(
    "length", .type = RT_OPTION_INTEGER, .placeholder = "N", .fallback = "300", .least = 1,
    .most = CHAIN_MOST_RESIDUES, .help = "of the random sequences of a benchmark with no input");
const rt_option fold_count =
    RT_OPTION("count", .letter = 'n', .type = RT_OPTION_INTEGER, .placeholder = "N",
              .fallback = "20", .least = 1, .most = INT32_MAX,
              .help = "how many random sequences a benchmark with no input folds");

typedef struct folding {
    fold_outputs outputs; /* first, for its writers */
    const fold_model *model;
    const rt_job *job;
    record_source input; /* its path is NULL for random sequences */
    rule_set rules;
    sequences file;
    file_list alignments; /* of --alignments */
    char digests[2][RT_DIGEST_TEXT];
    uint64_t count, unaligned;
    skips unfit;

    /* The records that are prepared together. Those from `next` on are yet to be folded. */
    record **group;
    fold_record **fitting;
    int32_t most, size, next;
    int64_t residues;
} folding;

static fold_sequence *sequence_of(const record *given) {
    return &((prediction *)given->data)->record.sequence;
}

/* Reading */

static void release(void *context, record *finished) {
    (void)context;
    prediction_free(finished->data);
}

static rt_status draw_sequence(const folding *state, uint64_t index, fold_sequence *drawn,
                               rt_error *error) {
    const fold_limits *limits = &state->model->limits;
    const char *letters = limits->molecule == KIT_PROTEIN ? AMINO_ACIDS : "ACGU";
    const rt_setting length = job_setting(state->job, fold_length.key);
    if (limits->residues > 0 && length.integer > limits->residues) {
        return RT_FAIL(error, RT_ERROR_INPUT, "--length: this model folds at most %d residues",
                       limits->residues);
    }
    const bool is_wanted = (int64_t)index < job_setting(state->job, fold_count.key).integer;
    drawn->length = drawn->chain_lengths[0] = is_wanted ? (int32_t)length.integer : 0;
    drawn->chain_count = 1;
    for (int32_t i = 0; i < drawn->length; i++) {
        const uint32_t word = noise_words(0, NOISE_EXAMPLES, index, (uint64_t)i, 0).word[0];
        buffer_add(&drawn->letters, &letters[word % strlen(letters)], 1);
    }
    buffer_add(&drawn->letters, "", 1);
    buffer_add(&drawn->id, "random", sizeof "random");
    return drawn->letters.failed || drawn->id.failed ? RT_FAIL_MEMORY(error) : RT_OK;
}

static rt_status add_other_inputs(folding *state, fold_sequence *next, rt_error *error) {
    const fold_model *model = state->model;
    RT_TRY(file_list_count(&state->alignments) > 0
               ? alignments_find(&state->alignments, model->limits.alignment_rows, next, error)
               : RT_OK);
    return model->complete != NULL
               ? model->complete(model->context, next, !state->file.reader.skipped.muted, error)
               : RT_OK;
}

/* Its other inputs are read here too, so that a faulty file leaves it out before it is numbered. */
static rt_status read_usable(folding *state, fold_sequence *next, rt_error *error) {
    for (;;) {
        next->alignment.size = 0;
        next->alignment_rows = 0;
        RT_TRY(sequences_read(&state->file, next, error));
        const rt_status status = next->length > 0 ? add_other_inputs(state, next, error) : RT_OK;
        if (status != RT_ERROR_INPUT) {
            return status;
        }
        const rt_error cause = *error;
        RT_TRY(skips_add(&state->file.reader.skipped, error, "%s", cause.message));
    }
}

/* A sequence with no alignment is the one row of its own. */
static rt_status settle_alignment(folding *state, fold_sequence *given, rt_error *error) {
    if (state->model->limits.alignment_rows > 0 && given->alignment_rows == 0) {
        state->unaligned += !state->file.reader.skipped.muted;
        buffer_add(&given->alignment, given->letters.data, (size_t)given->length);
        given->alignment_rows = 1;
    }
    return given->alignment.failed ? RT_FAIL_MEMORY(error) : RT_OK;
}

/* In pairs. A residue costs about as much as 40, and 2 more in each row of an alignment. Triangle
 * updates double a pair's cost at 700 residues. Shards are cut by this, so the cost of a model
 * without them cannot change. */
static uint64_t cost_of(const fold_model *model, const fold_sequence *given) {
    enum { RESIDUE = 40, ROW = 2, DOUBLING = 700 };
    const uint64_t length = (uint64_t)given->length;
    const uint64_t cost = length * (length + RESIDUE + ROW * (uint64_t)given->alignment_rows);
    return model->prefers_submission ? cost : cost + cost * length / DOUBLING;
}

static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    folding *state = context;
    ((prediction *)next->data)->model = state->model;
    fold_sequence *given = sequence_of(next);
    rt_status status = state->input.path != NULL ? read_usable(state, given, error)
                                                 : draw_sequence(state, next->index, given, error);
    *end = status == RT_OK && given->length == 0;
    status = status == RT_OK && !*end ? settle_alignment(state, given, error) : status;
    if (status != RT_OK || *end) {
        release(state, next);
        return status;
    }
    next->cost = cost_of(state->model, given);
    next->origin = source_origin(state->input, given->line);
    state->count += !state->file.reader.skipped.muted;
    return RT_OK;
}

static rt_status rewind_input(void *context, rt_error *error) {
    return sequences_rewind(&((folding *)context)->file, error);
}

static const char *id_of(const record *given) { return sequence_of(given)->id.data; }

static rt_status conclude(void *context, rt_error *error) {
    const folding *state = context;
    if (state->model->conclude != NULL) {
        state->model->conclude(state->model->context);
    }
    if (state->alignments.is_folder && state->unaligned > 0) {
        rt_say(state->job->observer, RT_WARNING,
               "%s: it has no ID.a3m for %" PRIu64 " of %" PRIu64
               " sequences, which are folded without an alignment",
               job_setting(state->job, fold_alignments.key).text, state->unaligned, state->count);
    }
    fold_outputs_conclude(&state->outputs, state->count, state->job->observer);
    return skips_conclude(&state->file.reader.skipped, state->count, "sequences",
                          state->input.path != NULL ? input_name(state->input.path) : NULL, error);
}

/* Folding */

static bool admit(void *context, record *next) {
    folding *state = context;
    const int64_t residues = state->residues + sequence_of(next)->length;
    const int64_t most_residues = state->model->group_residues;
    if (state->next > 0 || state->size == state->most ||
        (state->size > 0 && most_residues > 0 && residues > most_residues)) {
        return false;
    }
    state->group[state->size++] = next;
    state->residues = residues;
    return true;
}

static rt_status check_room(folding *state, record *each, rt_error *error) {
    const fold_sequence *given = sequence_of(each);
    fold_need need = {0, 0};
    RT_TRY(state->model->measure(state->model->context, given, &need, error));
    each->has_failed = need.bytes > need.room;
    char texts[2][RT_SIZE_TEXT];
    return !each->has_failed
               ? RT_OK
               : skips_add(&state->unfit, error,
                           "'%.200s': its %d residues need %s of memory, but %s is free",
                           given->id.data, given->length, rt_size_text(need.bytes, texts[0]),
                           rt_size_text(need.room, texts[1]));
}

static rt_status prepare_group(folding *state, rt_error *error) {
    int32_t count = 0;
    for (int32_t i = 0; i < state->size; i++) {
        RT_TRY(check_room(state, state->group[i], error));
        if (!state->group[i]->has_failed) {
            state->fitting[count++] = &((prediction *)state->group[i]->data)->record;
        }
    }
    const fold_model *model = state->model;
    return model->prepare != NULL && count > 0
               ? model->prepare(model->context, state->fitting, count, error)
               : RT_OK;
}

static rt_status fold_one(const folding *state, prediction *item, rt_error *error) {
    RT_TRY(prediction_allocate(item, state->outputs.wanted, error));
    RT_TRY(state->model->fold(state->model->context, &item->record, error));
    return prediction_finish(item, error);
}

static rt_status advance(void *context, rt_error *error) {
    folding *state = context;
    RT_TRY(state->next == 0 ? prepare_group(state, error) : RT_OK);
    record *current = state->group[state->next++];
    if (state->next == state->size) {
        state->size = state->next = 0;
        state->residues = 0;
    }
    RT_TRY(current->has_failed ? RT_OK : fold_one(state, current->data, error));
    current->done = true;
    return RT_OK;
}

/* Setting up */

static rt_status open_alignments(folding *state, driver_input *input, rt_error *error) {
    const rt_setting asked = job_setting(state->job, fold_alignments.key);
    if (asked.text == NULL) {
        return RT_OK;
    }
    if (file_list_count(&state->file.alignments) > 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: the input is made of alignments already",
                       asked.origin);
    }
    if (!path_is_folder(asked.text) && !path_is_regular(asked.text)) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: there is no such folder or regular file",
                       asked.text);
    }
    *input = (driver_input){fold_alignments.key, asked.text, state->digests[1]};
    RT_TRY(alignments_list(asked.text, &state->alignments, error));
    return file_list_digest(&state->alignments, state->digests[1], error);
}

static rt_status open_sequences(folding *state, skips skipped, driver_input *input,
                                rt_error *error) {
    const fold_model *model = state->model;
    if (model->limits.molecule == KIT_PROTEIN && is_alignment(state->input.path)) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: this model takes no alignment; give its first sequence as FASTA",
                       state->input.path);
    }
    const id_rule rule = (id_rule)job_setting(state->job, ids_option.key).word;
    RT_TRY(sequences_open(&state->file, state->input, model->limits, rule, skipped, error));
    /* In a file, the id is all that tells one chain's rows from the next one's. */
    const bool is_in_memory = strcmp(state->outputs.file.format, RESULTS_IN_MEMORY) == 0;
    state->file.reader.renaming = is_in_memory ? RENAME_IN_FILES : RENAME_ALWAYS;
    *input = (driver_input){fold_input.key, .path = state->input.path};
    if (file_list_count(&state->file.alignments) > 0) {
        input->digest = state->digests[0];
        return file_list_digest(&state->file.alignments, state->digests[0], error);
    }
    return skipped.rules != NULL ? sequences_compare_rules(&state->file, error) : RT_OK;
}

static rt_status open_inputs(folding *state, driver_task *task, rt_error *error) {
    const fold_model *model = state->model;
    skips skipped = skips_for(state->job, task->name);
    if (job_option(state->job, rules_option.key) != NULL) {
        RT_TRY(rules_choose(state->job, task->name, state->outputs.file, &state->rules, error));
        task->rules = skipped.rules = &state->rules;
    }
    RT_TRY(model->open != NULL ? model->open(model->context, skipped, task->inputs + 2, error)
                               : RT_OK);
    if (state->input.path == NULL) {
        return RT_OK;
    }
    RT_TRY(open_sequences(state, skipped, &task->inputs[0], error));
    return open_alignments(state, &task->inputs[1], error);
}

static rt_status run(folding *state, rt_error *error) {
    const rt_job *job = state->job;
    if (state->input.path == NULL && !job->benchmark) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "fold needs a file of sequences, as in 'rt fold %s.fasta -o out/'",
                       state->model->limits.molecule == KIT_PROTEIN ? "proteins" : "rna");
    }
    RT_TRY(fold_outputs_choose(&state->outputs, state->model, job, error));
    driver_task task = {.name = "fold",
                        .unit = "sequences",
                        .record_size = sizeof(prediction),
                        .window = (size_t)state->most,
                        .context = state,
                        .read = read_record,
                        .admit = admit,
                        .advance = advance,
                        .emit = fold_outputs_emit,
                        .release = release,
                        .conclude = conclude,
                        .output = &fold_output,
                        .files = {state->outputs.file},
                        .rewind = rewind_input,
                        .id_of = id_of,
                        .incidental = (const rt_option *const[]){&fold_length, &fold_count,
                                                                 state->model->incidental[0],
                                                                 state->model->incidental[1], NULL},
                        .skipped = &state->file.reader.skipped.count};
    RT_TRY(open_inputs(state, &task, error));
    const fold_model *model = state->model;
    RT_TRY(model->start != NULL ? model->start(model->context, state->outputs.wanted, error)
                                : RT_OK);
    job->work->batch = 1;
    return driver_run(&task, job, error);
}

rt_status fold_run(const fold_model *model, const rt_job *job, rt_error *error) {
    const int32_t most = model->prepare != NULL && model->group > 1 ? model->group : 1;
    folding state = {.model = model,
                     .job = job,
                     .input = source_of(job, &fold_input),
                     .unfit = skips_for(job, "fold"),
                     .group = calloc((size_t)most, sizeof(record *)),
                     .fitting = calloc((size_t)most, sizeof(fold_record *)),
                     .most = most};
    const rt_status status =
        state.group != NULL && state.fitting != NULL ? run(&state, error) : RT_FAIL_MEMORY(error);
    sequences_close(&state.file);
    file_list_free(&state.alignments);
    free(state.group);
    free(state.fitting);
    return status;
}
