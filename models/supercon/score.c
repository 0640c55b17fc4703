/* rt score: how well each row's formula comes back from its latent. */
#include "formats/names.h"
#include "workshop.h"

#include <stdlib.h>

typedef struct entry {
    material given; /* with no elements if it was skipped */
    buffer row;
    reconstruction result;
} entry;

typedef struct scorer {
    workshop shared;
    material_table from;
    buffer header;
    reconstruction *results;
} scorer;

static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    scorer *state = context;
    entry *own = next->data;
    table_row row;
    RT_TRY(materials_read(&state->from, &row, &own->given, error));
    *end = row.text == NULL;
    if (!*end) {
        buffer_add(&own->row, row.text, strlen(row.text));
    }
    next->done = own->given.formula.count == 0;
    next->cost = !next->done;
    return own->row.failed ? RT_FAIL_MEMORY(error) : RT_OK;
}

static rt_status rewind_input(void *context, rt_error *error) {
    return materials_rewind(&((scorer *)context)->from, error);
}

static bool admit(void *context, record *next) {
    return next->done || workshop_admit(context, next);
}

static rt_status advance(void *context, rt_error *error) {
    scorer *state = context;
    workshop *shared = &state->shared;
    RT_TRY(shared->count > 0 ? runner_reconstruct(&shared->model, workshop_materials(shared),
                                                  shared->count, state->results, error)
                             : RT_OK);
    for (; shared->count > 0; shared->count--) {
        record *each = shared->waiting[shared->count - 1];
        ((entry *)each->data)->result = state->results[shared->count - 1];
        each->done = true;
    }
    return RT_OK;
}

static void format(void *context, const record *finished, buffer *text) {
    const scorer *state = context;
    const entry *own = finished->data;
    const char next = table_separator(state->from.file);
    buffer_add(text, own->row.data, own->row.size);
    if (own->given.formula.count == 0) {
        buffer_repeat(text, next, 6);
        buffer_add(text, "\n", 1);
        return;
    }
    const reconstruction *result = &own->result;
    buffer_add(text, &next, 1);
    spelt_add_field(text, &result->decoded, next);
    buffer_print(text, "%c%d%c%d%c%.9g%clikelihood%c%.9g\n", next,
                 spelt_is(&result->decoded, &own->given.formula), next, result->forced.is_exact,
                 next, result->tc, next, next, result->forced.likelihood);
}

static void release(void *context, record *finished) {
    (void)context;
    buffer_free(&((entry *)finished->data)->row);
}

static rt_status conclude(void *context, rt_error *error) {
    return materials_conclude(&((const scorer *)context)->from, error);
}

static rt_status score(const rt_network *network, scorer *state, rt_error *error) {
    static const char columns[] = "|rt_decoded|rt_exact|rt_forced_exact|rt_tc|rt_method|rt_score";
    state->from.replaced = columns + 1;
    workshop *shared = &state->shared;
    state->from.output = workshop_setting(shared, &driver_output).text;
    RT_TRY(workshop_choose_rules(shared, (spool_assembly){0}, error));
    RT_TRY(workshop_open_table(shared, &state->from, error));
    RT_TRY(workshop_open(shared, network, error));
    RT_TRY(workshop_find_statistics(shared, error));
    buffer_print(&state->header, "%s", table_header(state->from.file));
    const char separator = table_separator(state->from.file);
    for (const char *at = columns; *at != '\0'; at++) {
        buffer_add(&state->header, *at == '|' ? &separator : at, 1);
    }
    buffer_add(&state->header, "\n", sizeof "\n");
    state->results = calloc((size_t)shared->model.capacity, sizeof *state->results);
    const driver_task task = {
        .name = "score",
        .unit = "formulas",
        .header = state->header.data,
        .record_size = sizeof(entry),
        .window = 2 * (size_t)shared->model.capacity,
        .context = state,
        .read = read_record,
        .admit = admit,
        .advance = advance,
        .format = format,
        .release = release,
        .conclude = conclude,
        .files = {{.format = table_separator(state->from.file) == '\t' ? "tsv" : "csv"}},
        .rewind = rewind_input};
    return state->results == NULL || state->header.failed
               ? RT_FAIL_MEMORY(error)
               : workshop_drive(shared, &state->from, task, error);
}

static rt_status run(const rt_network *network, const rt_job *job, rt_error *error) {
    scorer state = {.shared = {.job = job, .task = "score"}};
    const rt_status status = score(network, &state, error);
    workshop_close(&state.shared);
    materials_close(&state.from);
    buffer_free(&state.header);
    free(state.results);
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
