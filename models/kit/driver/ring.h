/* The driver's own state, for its two ways to go through a job: whole, or by a sample. */
#ifndef RT_KIT_RING_H
#define RT_KIT_RING_H

#include "driver/derived.h"
#include "driver/outputs.h"
#include "results/writers.h"

/* The window is a ring. Records [written, admitted) are in the batch or done; record `admitted` has
 * been read and waits for room if `read` is ahead. */
typedef struct driver {
    const driver_task *task;
    const rt_observer *observer;
    outputs files;
    account *counts; /* the files' */
    record *records;
    char *data;
    size_t capacity, data_stride;
    uint64_t start, written, admitted, read;
    uint64_t stop; /* the first record not to read; or UINT64_MAX for the input's end */
    bool end;
    bool is_surveyed;                    /* all of the input has been read once, and judged */
    folder_claim *claim;                 /* while the records' files are checked; or NULL */
    uint64_t written_cost, largest_cost; /* of the records that have been formatted */
    uint64_t unusable;                   /* records that had failed as they were read */
    bool is_torn;   /* a write or a save failed, so only the point saved before can be trusted */
    rule_set rules; /* the task's, and any difference that the output's name makes */
    buffer texts[DRIVER_MOST_FILES];
    result_sink sinks[DRIVER_MOST_FILES];
} driver;

static inline record *ring_at(const driver *state, uint64_t index) {
    return &state->records[index % state->capacity];
}

/* driver.c */

/* Refills the batch, advances it, and writes what has finished. */
rt_status ring_turn(driver *state, rt_error *error);

static inline bool ring_is_drained(const driver *state) {
    return state->end && state->written == state->admitted;
}

rt_status ring_read(driver *state, uint64_t index, bool is_skipped, bool *end, rt_error *error);
void ring_release(const driver *state, uint64_t index);

/* Gets past the records from `first` to before `count`, or with a survey past all of them. */
rt_status ring_pass(driver *state, uint64_t first, uint64_t count, survey *costs, rt_error *error);

rt_status ring_report_passing(const driver *state, uint64_t done, uint64_t total, rt_error *error);

rt_status ring_conclude(const driver *state, rt_error *error);

/* refill.c. Fills and seals the spool of an output that has files.to_refill. */
rt_status refill_run(driver *state, rt_work *work, rt_error *error);

/* sampling.c. Runs enough of a dry run's records to stand for them all, and counts those in its
 * work. */
rt_status sampling_run(driver *state, const rt_job *job, rt_error *error);

#endif
