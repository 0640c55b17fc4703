/* A meter stands in for an executable on a profiled device. It runs a plan's steps, and gives their
 * times and costs to the recorder. Each function takes the locks that it needs. */
#ifndef RT_PROFILE_METER_H
#define RT_PROFILE_METER_H

#include "graph/plan.h"
#include "profile/recorder.h"

typedef struct meter meter;

/* `steps` are the plan's, bound to `scratch`. */
rt_status meter_compile(rt_device *device, const plan *made, rt_buffer *scratch,
                        const rt_step *const *steps, meter **result, rt_error *error);
void meter_discard(meter *own);

/* On a device that queues work, it leaves the run pending, so that the host can overlap it. */
rt_status meter_run(meter *own, rt_error *error);

/* Waits for any pending run, and counts it. This must come before its scratch memory is written. */
rt_status meter_settle(recorder *profile, rt_error *error);

#endif
