/* rt logits: one forward pass, to compare rt with another implementation. */
#include "batcher.h"
#include "driver/driver.h"
#include "formats/tokens.h"
#include "sequence.h"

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
    record *admitted;
    bool has_labels;
} single;

static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    (void)context;
    (void)error;
    *end = next->index == 1;
    return RT_OK;
}

static bool admit(void *context, record *next) {
    ((single *)context)->admitted = next;
    return true;
}

static rt_status advance(void *context, rt_error *error) {
    single *state = context;
    RT_TRY(batcher_advance(state->batches, error));
    state->admitted->done = state->only->done;
    return state->only->failure == NULL
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_MEMORY, "the sequence is too long: %s",
                         state->only->failure);
}

/* ESM-C has rows past its alphabet, which were never trained. */
static void format(void *context, const record *finished, buffer *text) {
    (void)finished;
    const single *state = context;
    const dimensions *size = &state->asked.network->size;
    const int32_t columns = size->architecture == ESM_C && size->vocabulary == 64
                                ? ESM_TOKENS
                                : (int32_t)size->vocabulary;
    for (int32_t i = 0; state->has_labels && i < columns; i++) {
        char letter[2];
        buffer_print(text, "%s%c", esm_token_name(size->architecture, i, letter),
                     i + 1 < columns ? '\t' : '\n');
    }
    for (int64_t row = 0; row < state->only->in.kept; row++) {
        for (int32_t i = 0; i < columns; i++) {
            buffer_print(text, "%.9g%c", (double)state->only->values[row * size->vocabulary + i],
                         i + 1 < columns ? '\t' : '\n');
        }
    }
}

static rt_status submit(const rt_job *job, single *state, sequence *given, rt_error *error) {
    const rt_network *network = state->asked.network;
    const rt_setting list = rt_config_get(job->config, "logits", &option_tokens);
    if (list.given && rt_config_get(job->config, "logits", &sequence_option).given) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: give a sequence or tokens, not both",
                       list.origin);
    }
    if (list.given) {
        RT_TRY(tokens_from(list, network->size.vocabulary, &given->residues, &given->count, error));
        return batcher_submit(state->batches,
                              (pass_input){given->residues, given->count, 0, given->count, false},
                              &state->only, error);
    }
    RT_TRY(sequence_from(network, job, "logits", given, error));
    RT_TRY(spool_check_input(rt_config_get(job->config, "logits", &driver_output).text,
                             rt_config_get(job->config, "logits", &sequence_option).text, error));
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
    RT_TRY(require_language_head(state->asked.network, error));
    state->has_labels = rt_config_get(job->config, "logits", &option_labels).integer != 0;
    RT_TRY(state->has_labels ? alphabet_check(state->asked.network, error) : RT_OK);
    RT_TRY(batcher_open(&state->asked, job, "logits", &state->batches, error));
    RT_TRY(submit(job, state, given, error));
    const driver_task task = {.name = "logits",
                              .unit = "sequences",
                              .total = 1,
                              .window = 1,
                              .context = state,
                              .read = read_record,
                              .admit = admit,
                              .advance = advance,
                              .format = format};
    return driver_run(&task, job, error);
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
    return status;
}

const rt_task protein_logits = {
    .size = sizeof(rt_task),
    .name = "logits",
    .summary = "print a row of logits for each residue, or for each input token",
    .options = (const rt_option *const[]){&sequence_option, &option_tokens, &option_labels,
                                          &driver_output, NULL},
    .precision = RT_PRECISION_F32,
    .run = run,
};
