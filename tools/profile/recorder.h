/* What a profile has seen. The host is in one part at a time, timed by its own clock, and the
 * device's steps are timed by the backend. Host time that a step covers is taken out as hidden. No
 * row is computed as a remainder, so the rows add up to the wall time only if the steps account for
 * all waiting.
 */
#ifndef RT_PROFILE_RECORDER_H
#define RT_PROFILE_RECORDER_H

#include "cost/cost.h"
#include "device/profiler.h"

#include <pthread.h>

enum { CATEGORY_HOST = OP_COPY + 1, CATEGORIES, PRECISIONS = RT_PRECISION_INT4 + 1 };

typedef struct row_label {
    int32_t category;
    rt_precision precision;
    char op[48], shape[80]; /* in ASCII, with nothing that JSON would escape */
} row_label;

enum { INTENSITIES = 24 };

typedef struct profile_row {
    row_label label;
    uint32_t hash;
    uint64_t calls;
    double seconds, hidden_seconds;
    double flops, bytes[HOME_COUNT];
    /* The ceilings come last, so calls that arithmetic bounds are kept apart from those that memory
     * does, by half octaves of FLOPs a byte. */
    struct {
        double flops, bytes;
    } by_intensity[INTENSITIES];
} profile_row;

typedef struct profile_span {
    double begin, end;
    float flops, bytes;
    uint32_t row;
} profile_span;

/* How steps are timed, from the best way to the worst. */
typedef enum step_timing { TIMED_BY_BACKEND, TIMED_ONE_BY_ONE, TIMED_AS_GRAPHS } step_timing;

typedef struct recorder {
    profiler hook;
    pthread_mutex_t lock; /* recursive, and taken before a device's */
    bool is_stopped, is_short_of_memory;
    double began, changed; /* when the clock started, and when the host's part last changed */
    int32_t entered[HOST_PARTS];
    LIST(profile_row) rows; /* the host's parts come first */

    /* At most one run is queued and not yet counted. */
    meter *pending;
    LIST(profile_span) meanwhile; /* the host's, since its launch */
    double device_busy_until;
    step_timing timing;

    LIST(profile_span) trace;
    uint64_t most_events, dropped_events;
    double cut_at;

    /* Of the last device to be opened; `backend` is NULL if there was none. */
    const char *backend_name;
    const rt_backend *backend;
    rt_device_request request;
    rt_device_info info;

    const char *task; /* the last to run, or NULL */
    bool has_failed_task;
    double task_flops, task_weight_bytes, task_cache_bytes; /* sums of rt_work's */

    double flops_per_second[PRECISIONS], bytes_per_second; /* 0 unless measured */
    double ceiling_seconds;                                /* that measuring them took */
} recorder;

static inline recorder *recorder_of(profiler *hook) { return (recorder *)hook; }

/* NULL if memory ran out. The caller fills in the hook's functions for meters. */
recorder *recorder_create(double since, uint64_t most_events);

/* The caller of the rest holds the lock. */

/* Gives the time since the last change to the host's present part, and returns the time. */
double recorder_tick(recorder *profile);

/* Finds the row, or adds it. */
rt_status recorder_row(recorder *profile, const row_label *label, uint32_t *row, rt_error *error);

void recorder_count_step(recorder *profile, uint32_t row, const op_cost *cost, double begin,
                         double seconds);

/* The pending run kept the device busy for this time: hides what the host did in it. */
void recorder_hide(recorder *profile, double begin, double end);

#endif
