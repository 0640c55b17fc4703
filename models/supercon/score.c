/* rt score: how well each row's formula comes back from its latent. */
#include "context.h"
#include "formats/names.h"

#include <stdlib.h>

typedef struct entry {
    material given; /* with no elements if it was skipped */
    buffer row;
    reconstruction result;
} entry;

typedef struct scorer {
    task_context shared;
    buffer header;
} scorer;

static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    scorer *state = context;
    entry *item = next->data;
    table_row row;
    RT_TRY(materials_read(&state->shared.table, &row, &item->given, error));
    *end = row.text == NULL;
    if (!*end) {
        buffer_add(&item->row, row.text, strlen(row.text));
    }
    next->done = item->given.formula.count == 0;
    next->cost = !next->done;
    return item->row.failed ? RT_FAIL_MEMORY(error) : RT_OK;
}

static rt_status rewind_input(void *context, rt_error *error) {
    return materials_rewind(&((task_context *)context)->table, error);
}

static rt_status advance(void *context, rt_error *error) {
    task_context *shared = context;
    RT_TRY(shared->count > 0 ? runner_reconstruct(&shared->model, shared->count, error) : RT_OK);
    for (int64_t i = 0; i < shared->count; i++) {
        ((entry *)shared->records[i]->data)->result = shared->model.results[i];
        shared->records[i]->done = true;
    }
    shared->count = 0;
    return RT_OK;
}

static void format(void *context, const record *finished, buffer *text) {
    const scorer *state = context;
    const entry *item = finished->data;
    const char next = table_separator(state->shared.table.file);
    buffer_add(text, item->row.data, item->row.size);
    if (item->given.formula.count == 0) {
        buffer_repeat(text, next, 6);
        buffer_add(text, "\n", 1);
        return;
    }
    const reconstruction *result = &item->result;
    buffer_add(text, &next, 1);
    decoded_add_field(text, &result->decoded, next);
    buffer_print(text, "%c%d%c%d%c%.9g%clikelihood%c%.9g\n", next,
                 decoded_is(&result->decoded, &item->given.formula), next, result->is_forced_exact,
                 next, result->tc, next, next, result->log_likelihood);
}

static void release(void *context, record *finished) {
    (void)context;
    buffer_free(&((entry *)finished->data)->row);
}

static rt_status conclude(void *context, rt_error *error) {
    return materials_conclude(&((const task_context *)context)->table, error);
}

static rt_status score(const rt_network *network, scorer *state, rt_error *error) {
    static const char columns[] = "|rt_decoded|rt_exact|rt_forced_exact|rt_tc|rt_method|rt_score";
    state->shared.table.replaced = columns + 1;
    task_context *shared = &state->shared;
    state->shared.table.output = setting_of(shared->job, &driver_output).text;
    RT_TRY(context_choose_rules(shared, (spool_assembly){0}, error));
    RT_TRY(context_open_table(shared, error));
    RT_TRY(context_open(shared, network, 0, error));
    RT_TRY(context_find_statistics(shared, error));
    buffer_print(&state->header, "%s", table_header(state->shared.table.file));
    const char separator = table_separator(state->shared.table.file);
    for (const char *at = columns; *at != '\0'; at++) {
        buffer_add(&state->header, *at == '|' ? &separator : at, 1);
    }
    buffer_add(&state->header, "\n", sizeof "\n");
    const driver_task task = {
        .header = state->header.data,
        .record_size = sizeof(entry),
        .window = 2 * (size_t)shared->model.decoder.batch,
        .read = read_record,
        .admit = context_admit,
        .advance = advance,
        .format = format,
        .release = release,
        .conclude = conclude,
        .files = {{.format = table_separator(state->shared.table.file) == '\t' ? "tsv" : "csv"}},
        .rewind = rewind_input};
    return state->header.failed ? RT_FAIL_MEMORY(error) : context_drive(shared, task, error);
}

static rt_status run(const rt_network *network, const rt_job *job, rt_error *error) {
    scorer state = {.shared = {.job = job}};
    const rt_status status = score(network, &state, error);
    context_close(&state.shared);
    buffer_free(&state.header);
    return status;
}

const rt_task supercon_score = {
    .size = sizeof(rt_task),
    .name = "score",
    .summary = "report how well formulas are reconstructed",
    .options = (const rt_option *const[]){&option_input, &driver_output, &option_memory_rows,
                                          &option_known, &option_batch, &skips_strict,
                                          &rules_option, DRIVER_LONG_JOB, NULL},
    .precision = RT_PRECISION_F32,
    .benchmark_input = supercon_table_input,
    .run = run,
};
