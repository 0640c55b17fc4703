/* rt logits: one forward pass, to compare rt with another implementation. */
#include "batcher.h"
#include "driver/single.h"
#include "sequence.h"
#include "vocabulary.h"

static const rt_option option_tokens =
    RT_OPTION("tokens", .type = RT_OPTION_LIST, .placeholder = "ID,ID...",
              .help = "the whole input, in place of --sequence");
static const rt_option option_labels =
    RT_OPTION("labels", .type = RT_OPTION_FLAG, .fallback = "false",
              .help = "head the columns with their tokens");

typedef struct single {
    wanted asked;
    batcher *batches;
    pass *only;
    buffer labels;
} single;

static rt_status submit(const rt_job *job, single *state, sequence *given, rt_error *error) {
    const rt_network *network = state->asked.network;
    const rt_setting list = rt_config_get(job->config, "logits", &option_tokens);
    if (list.given && rt_config_get(job->config, "logits", &sequence_option).given) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: give a sequence or tokens, not both",
                       list.origin);
    }
    if (list.given) {
        RT_TRY(vocabulary_tokens_from(network, list, &given->residues, &given->count, error));
        return batcher_submit(state->batches,
                              (pass_input){given->residues, given->count, 0, given->count, false},
                              &state->only, error);
    }
    RT_TRY(sequence_from(network, job, "logits", given, error));
    int32_t *tokens = malloc(((size_t)given->count + 2) * sizeof *tokens);
    if (tokens == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    const pass_input in = {
        tokens, alphabet_frame(network->size.architecture, given->residues, given->count, tokens),
        1, given->count, false};
    const rt_status status = batcher_submit(state->batches, in, &state->only, error);
    free(tokens);
    return status;
}

static rt_status compute(const rt_job *job, single *state, sequence *given, rt_error *error) {
    const rt_network *network = state->asked.network;
    const double began = rt_clock_seconds();
    const dimensions *size = &network->size;
    const bool has_labels = rt_config_get(job->config, "logits", &option_labels).integer != 0;
    RT_TRY(require_language_head(network, error));
    RT_TRY(has_labels ? alphabet_check(network, error) : RT_OK);
    RT_TRY(batcher_open(&state->asked, job, "logits", &state->batches, error));
    RT_TRY(submit(job, state, given, error));
    while (!state->only->done) {
        RT_TRY(batcher_advance(state->batches, error));
    }
    if (state->only->failure != NULL) {
        return RT_FAIL(error, RT_ERROR_MEMORY, "the sequence is too long: %s",
                       state->only->failure);
    }
    RT_TRY(vocabulary_restore_order(network, state->only->values, state->only->in.kept, error));
    /* ESM-C has rows past its alphabet, which were never trained. */
    const bool has_spare_rows = size->architecture == ESM_C && size->vocabulary == ESMC_ROWS &&
                                !network->vocabulary.is_reordered;
    const int32_t columns = has_spare_rows ? ESM_TOKENS : (int32_t)size->vocabulary;
    for (int32_t id = 0; has_labels && id < columns; id++) {
        const int32_t token = network->vocabulary.tokens[id];
        char text[TOKEN_TEXT];
        if (token < ESM_TOKENS) {
            buffer_print(&state->labels, "%s",
                         alphabet_token_name(size->architecture, token, text));
        } else {
            buffer_print(&state->labels, "<%d>", id);
        }
        buffer_print(&state->labels, "%c", id + 1 < columns ? '\t' : '\n');
    }
    const logit_rows rows = {state->only->values, state->only->in.kept, columns,
                             size->vocabulary,    state->labels.data,   began};
    return state->labels.failed ? RT_FAIL_MEMORY(error) : single_write_logits(rows, job, error);
}

static rt_status run(const rt_network *network, const rt_job *job, rt_error *error) {
    single state = {.asked = {.network = network, .logits = true}};
    sequence given = {NULL, NULL, 0};
    const rt_status status = compute(job, &state, &given, error);
    if (state.only != NULL) {
        batcher_release(state.batches, state.only);
    }
    batcher_close(state.batches);
    sequence_free(&given);
    buffer_free(&state.labels);
    return status;
}

const rt_task protein_logits = {
    .size = sizeof(rt_task),
    .name = "logits",
    .summary = "print a row of logits for each residue, or for each input token",
    .options = (const rt_option *const[]){&sequence_option, &option_tokens, &option_labels,
                                          &driver_output, NULL},
    .precision = RT_PRECISION_F32,
    .benchmark_input = protein_logits_input,
    .run = run,
};
