#include "tokens/duration.h"

#include "driver/shard.h"
#include "tokens/passes.h"

static const double LEAST_FLOPS = 1e14; /* about an hour of one slow core */
static const double HOUR = 3600;

/* Of a batch that is just large enough to keep the device busy */
static rt_status time_batch(token_batch *batch, double *flops_a_second, rt_error *error) {
    enum { LENGTH = 256 };
    static const int32_t tokens[LENGTH];
    const kit_network *network = batch->network;
    const int32_t length =
        network_longest(network) < LENGTH ? (int32_t)network_longest(network) : LENGTH;
    double flops = 0;
    for (int64_t rows = 0; rows < rt_device_best_rows(network->device); rows += length) {
        token_batch_pick(batch, token_batch_add(batch, tokens, length, 0, 0), 0);
        flops += passes_flops(network, length);
    }
    const double began = rt_clock_seconds();
    RT_TRY(token_batch_run(batch, error));
    *flops_a_second = flops / (rt_clock_seconds() - began);
    return RT_OK;
}

/* The first batch also compiles and touches the weights, so a slow one is timed again. */
static rt_status seconds_for(const kit_network *network, double flops, double *seconds,
                             rt_error *error) {
    token_batch batch = {network, .request = {(int32_t)network->layers, .picks = PICK_LOGITS}};
    double rate = 1;
    rt_status status = time_batch(&batch, &rate, error);
    if (status == RT_OK && flops / rate > HOUR) {
        status = time_batch(&batch, &rate, error);
    }
    token_batch_free(&batch);
    *seconds = status == RT_OK ? flops / rate : 0;
    /* The job itself may fit, in smaller batches. */
    return status == RT_ERROR_MEMORY ? RT_OK : status;
}

rt_status duration_foretell(workload *work, const ensemble *models, rt_error *error) {
    const workload whole = *work;
    const rt_job *job = models->job;
    *work = (workload){0};
    if (whole.flops * models->count < LEAST_FLOPS || job->benchmark || job->dry_run != NULL ||
        (job->lane != NULL && job->lane->index > 0)) {
        return RT_OK;
    }
    shard part;
    RT_TRY(shard_asked(job, job->task->name, &part, error));
    const double share = (double)models->count / (double)part.count;
    double seconds;
    RT_TRY(seconds_for(models->network, whole.flops * share, &seconds, error));
    const double hours = seconds / HOUR;
    if (hours > 1) {
        rt_say(job->observer, RT_WARNING,
               "this %s needs %.0f forward passes, which will take about %.*f %s here; for less, "
               "try %s%s%sa "
               "smaller model, %sor --shard over several machines",
               part.count > 1 ? "shard" : "job", whole.passes * share, hours < 10,
               hours < 100 ? hours : hours / 24, hours < 100 ? "hours" : "days",
               whole.quicker != NULL ? whole.quicker : "", whole.quicker != NULL ? ", " : "",
               models->network->precision == RT_PRECISION_F32 ? "--precision bf16, " : "",
               rt_device_queue_depth(models->network->device) > 0 ? "" : "a GPU, ");
    }
    return RT_OK;
}
