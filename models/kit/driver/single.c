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

static void format(void *context, const record *finished, buffer *text) {
    const single_task *task = context;
    task->format(task->context, finished->index, text);
}

rt_status single_run(const single_task *task, const rt_job *job, rt_error *error) {
    single_task own = *task;
    const driver_task driven = {.name = task->name,
                                .unit = task->unit,
                                .total = task->parts,
                                .header = task->header,
                                .window = 1,
                                .context = &own,
                                .read = read_record,
                                .is_full = is_full,
                                .advance = advance,
                                .check = check,
                                .format = format,
                                .files = {{.format = task->is_json ? "json" : "tsv"}}};
    const rt_status status = driver_run(&driven, job, error);
    job->work->seconds = rt_clock_seconds() - task->began;
    work_add_figure(job->work, "latency_seconds", job->work->seconds);
    return status;
}

void buffer_add_row(buffer *text, const float *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        buffer_print(text, "%.9g%c", (double)values[i], i + 1 < count ? '\t' : '\n');
    }
}

static void format_logits(void *context, uint64_t row, buffer *text) {
    const logit_rows *rows = context;
    buffer_add_row(text, rows->values + (int64_t)row * rows->stride, rows->columns);
}

rt_status single_write_logits(logit_rows rows, const rt_job *job, rt_error *error) {
    const single_task task = {.name = "logits",
                              .unit = "rows",
                              .parts = (uint64_t)rows.count,
                              .header = rows.header,
                              .context = &rows,
                              .format = format_logits,
                              .began = rows.began};
    return single_run(&task, job, error);
}
