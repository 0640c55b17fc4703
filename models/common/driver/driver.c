#include "driver/driver.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

const rt_option driver_output = DRIVER_OUTPUT(NULL);

enum { FLUSH_BYTES = 1 << 16 };

/* The window is a ring. Records [written, admitted) are in the batch or done; record `admitted` has
 * been read and waits for room if `read` is ahead. */
typedef struct driver {
    const driver_task *task;
    const rt_observer *observer;
    spool *output;
    record *records;
    char *data;
    size_t capacity, data_stride;
    uint64_t written, admitted, read;
    bool end;
    buffer text;
} driver;

static bool admit(const driver *state, record *next) {
    const driver_task *task = state->task;
    return task->admit != NULL ? task->admit(task->context, next)
                               : state->admitted == state->written || !task->is_full(task->context);
}

static rt_status advance(const driver *state, rt_error *error) {
    const driver_task *task = state->task;
    RT_TRY(task->advance(task->context, error));
    for (uint64_t index = state->written; task->check != NULL && index < state->admitted; index++) {
        record *each = &state->records[index % state->capacity];
        RT_TRY(each->done ? RT_OK : task->check(task->context, each, error));
    }
    return RT_OK;
}

static rt_status fill_batch(driver *state, rt_error *error) {
    const driver_task *task = state->task;
    while (!state->end && state->admitted - state->written < state->capacity) {
        const size_t place = state->admitted % state->capacity;
        record *next = &state->records[place];
        if (state->read == state->admitted) {
            void *data = memset(state->data + place * state->data_stride, 0, task->record_size);
            *next = (record){.index = state->read, .data = data};
            RT_TRY(task->read(task->context, next, &state->end, error));
            state->read += !state->end;
        }
        if (state->end || !admit(state, next)) {
            break;
        }
        state->admitted++;
    }
    if (state->read > state->admitted && state->admitted == state->written) {
        return RT_FAIL(error, RT_ERROR_INTERNAL, "%s refused a record for an empty batch",
                       task->name);
    }
    return RT_OK;
}

static rt_status flush(driver *state, rt_error *error) {
    const size_t size = state->text.size;
    state->text.size = 0;
    return state->text.failed ? RT_FAIL_MEMORY(error)
                              : spool_write(state->output, state->text.data, size, error);
}

static bool is_done(const driver *state, uint64_t index) {
    return index < state->admitted && state->records[index % state->capacity].done;
}

static void release(const driver *state, uint64_t index) {
    if (state->task->release != NULL) {
        state->task->release(state->task->context, &state->records[index % state->capacity]);
    }
}

static rt_status write_finished(driver *state, rt_error *error) {
    const driver_task *task = state->task;
    for (bool may_pause = false; !may_pause && is_done(state, state->written);) {
        task->format(task->context, &state->records[state->written % state->capacity],
                     &state->text);
        release(state, state->written++);
        if (state->text.size >= FLUSH_BYTES) {
            RT_TRY(flush(state, error));
            may_pause = !state->end && !is_done(state, state->written + task->backlog);
        }
    }
    return flush(state, error);
}

static rt_status report_progress(const driver *state, rt_error *error) {
    const rt_observer *observer = state->observer;
    if (observer->progress != NULL && !observer->progress(observer->context, state->written,
                                                          state->task->total, state->task->unit)) {
        return RT_FAIL(error, RT_ERROR_CANCELLED, "stopped");
    }
    return RT_OK;
}

static rt_status drive(driver *state, rt_error *error) {
    const driver_task *task = state->task;
    if (task->header != NULL) {
        buffer_add(&state->text, task->header, strlen(task->header));
    }
    RT_TRY(report_progress(state, error));
    while (!state->end || state->written < state->admitted) {
        RT_TRY(fill_batch(state, error));
        if (state->written < state->admitted) {
            RT_TRY(advance(state, error));
        }
        RT_TRY(write_finished(state, error));
        RT_TRY(report_progress(state, error));
    }
    if (task->conclude != NULL) {
        RT_TRY(task->conclude(task->context, error));
    }
    return spool_finish(state->output, error);
}

rt_status driver_run(const driver_task *task, const rt_job *job, rt_error *error) {
    const size_t unit = alignof(max_align_t);
    driver state = {.task = task,
                    .observer = job->observer,
                    .capacity = task->window + task->backlog,
                    .data_stride = (task->record_size / unit + 1) * unit};
    state.records = calloc(state.capacity, sizeof *state.records);
    state.data = calloc(state.capacity, state.data_stride);
    const char *path =
        rt_config_get(job->config, task->name, task->output != NULL ? task->output : &driver_output)
            .text;
    if (job->benchmark && path != NULL) {
        rt_say(job->observer, RT_NOTE, "a benchmark writes nothing to %s", path);
    }
    rt_status status = state.records == NULL || state.data == NULL
                           ? RT_FAIL_MEMORY(error)
                           : spool_open(job->benchmark ? NULL : path, job->observer, task->assembly,
                                        &state.output, error);
    if (status == RT_OK) {
        const double start = rt_clock_seconds();
        status = drive(&state, error);
        job->work->seconds = rt_clock_seconds() - start;
    }
    job->work->unit = task->unit;
    job->work->records = state.written;
    for (uint64_t index = state.written; index < state.read; index++) {
        release(&state, index);
    }
    spool_close(state.output);
    buffer_free(&state.text);
    free(state.records);
    free(state.data);
    return status;
}
