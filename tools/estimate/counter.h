/* A device that has no memory and computes nothing, but tallies what it is asked to run. The
 * planner's questions go to the backend that it stands for, and every result is zeros. */
#ifndef RT_ESTIMATE_COUNTER_H
#define RT_ESTIMATE_COUNTER_H

#include "device/device.h"
#include "estimate/indices.h"
#include "estimate/timing.h"

/* The caller sets the first part, and zeroes the rest. */
typedef struct counter {
    const rt_backend *imitated;
    rt_context *context; /* the imitated backend's */
    const machine *machines;
    size_t machine_count;
    tally *tallies; /* one for each machine */

    host_work host;
    indices inputs;
    uint64_t largest_matrix; /* in numbers, of those that were packed */
} counter;

/* The counter must outlive the device, which has `like`'s settings. */
rt_status counter_open(counter *counts, const rt_device *like, const char *name,
                       const rt_device_info *info, rt_device **device, rt_error *error);

#endif
