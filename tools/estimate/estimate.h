/* An estimate on its way to its JSON. */
#ifndef RT_ESTIMATE_ESTIMATE_H
#define RT_ESTIMATE_ESTIMATE_H

#include "bench/efficiency.h"
#include "estimate/dry_run.h"

/* How the job would go on one machine. */
typedef struct forecast {
    dry_result run;
    tally work;           /* with the assumed efficiencies */
    bool is_cramped;      /* it would be faster with more memory */
    uint64_t other_bytes; /* of the processor: the program's own, beside the device's */

    /* From a report, if there is one */
    json_t *report;
    char *report_path;
    double slowness;   /* measured time over assumed time; 1 without a report */
    bool is_recounted; /* that ratio is of the report's own job */
} forecast;

typedef struct estimate {
    table devices;
    dry_job job;
    forecast *forecasts; /* one for each of the table's machines */
} estimate;

/* measured.c */

/* Gives each machine the report of `[estimate] measured` that suits the job best. */
rt_status measured_read(estimate *state, rt_error *error);

double forecast_ceiling_seconds(const estimate *state, size_t index);

/* Sets a forecast's `slowness` by its report. */
rt_status measured_apply(const estimate *state, size_t index, rt_error *error);

/* machine.c */

/* A machine as a device for this job, within `[runtime] memory_limit`. */
rt_device_info machine_info(const dry_job *job, const machine *of);

/* Fills in the processor's rates, in the job's precision. Those that are not 0 stand, and
 * `report` may be NULL. */
rt_status machine_rate(const dry_job *job, const json_t *report, machine *processor,
                       rt_error *error);

/* result.c. NULL if memory ran out. */
json_t *result_of(const estimate *state);

#endif
