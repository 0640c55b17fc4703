#include "driver/single.h"

static rt_status read_record(void *context, record *next, bool *end, rt_error *error) {
    (void)error;
    *end = next->index == ((const single_task *)context)->parts;
    return RT_OK;
}

static bool is_full(void *context) {
    (void)context;
    return true;
}

static rt_status advance(void *context, rt_error *error) {
    (void)context;
    (void)error;
    return RT_OK;
}

static rt_status check(void *context, record *pending, rt_error *error) {
    const single_task *task = context;
    pending->done = task->compute == NULL;
    return pending->done ? RT_OK
                         : task->compute(task->context, pending->index, &pending->done, error);
}

static void emit(void *context, const record *finished, result_sink *out) {
    const single_task *task = context;
    task->emit(task->context, finished, out);
}

static void write_with_writer(void *context, const record *finished, buffer *text) {
    const single_task *task = context;
    task->file.writers->write(task->context, finished, text);
}

rt_status single_run(const single_task *task, const rt_job *job, rt_error *error) {
    single_task copy = *task;
    result_writer writers[2] = {{.format = NULL}};
    if (task->file.writers != NULL) {
        writers[0] = *task->file.writers;
        writers[0].write = write_with_writer;
    }
    driver_task driven = {.name = task->name,
                          .unit = task->unit,
                          .total = task->parts,
                          .window = 1,
                          .context = &copy,
                          .read = read_record,
                          .is_full = is_full,
                          .advance = advance,
                          .check = check,
                          .emit = emit,
                          .files = {task->file}};
    driven.files[0].writers = writers;
    const rt_status status = driver_run(&driven, job, error);
    job->work->seconds = rt_clock_seconds() - task->began;
    work_add_figure(job->work, "latency_seconds", job->work->seconds);
    return status;
}

static void emit_logits(void *context, const record *finished, result_sink *out) {
    const logit_rows *rows = context;
    results_add(out,
                &(result_value){.array = rows->values + (int64_t)finished->index * rows->stride});
}

rt_status single_write_logits(logit_rows rows, const rt_job *job, rt_error *error) {
    char *words = rows.header != NULL ? strdup(rows.header) : NULL;
    const char **labels = words != NULL ? calloc((size_t)rows.columns, sizeof *labels) : NULL;
    char *rest = words;
    for (int64_t i = 0; labels != NULL && i < rows.columns; i++) {
        labels[i] = rest != NULL ? strsep(&rest, "\t\n") : "";
    }
    const result_field fields[] = {
        {"logits", RT_FIELD_F32, .width = rows.columns, .labels = labels}, {0}};
    const single_task task = {.name = "logits",
                              .unit = "rows",
                              .parts = (uint64_t)rows.count,
                              .file = {.fields = fields},
                              .context = &rows,
                              .emit = emit_logits,
                              .began = rows.began};
    const rt_status status = rows.header != NULL && labels == NULL ? RT_FAIL_MEMORY(error)
                                                                   : single_run(&task, job, error);
    free((void *)labels);
    free(words);
    return status;
}
