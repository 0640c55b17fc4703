/* rt logits: the decoder on a formula's own tokens, to compare rt with another implementation. */
#include "driver/single.h"
#include "workshop.h"

#include <stdlib.h>

static const rt_option option_formula =
    RT_OPTION("formula", .placeholder = "TEXT", .help = "the formula to encode and to follow");

static rt_status follow(const rt_network *network, workshop *shared, float *logits,
                        rt_error *error) {
    const rt_setting text = workshop_setting(shared, &option_formula);
    if (text.text == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "logits needs a formula, as in 'rt logits --formula MgB2 --tc 39'");
    }
    const double began = rt_clock_seconds();
    material given;
    followed result;
    RT_TRY(material_from(text.text, workshop_setting(shared, &option_tc).text, text.origin, NULL,
                         &given, error));
    RT_TRY(workshop_open(shared, network, error));
    RT_TRY(workshop_find_statistics(shared, error));
    RT_TRY(runner_follow(&shared->model, &(const material *){&given}, 1, &result, logits, error));
    return single_write_logits(
        (logit_rows){logits, given.formula.length - 1, TOKEN_COUNT, TOKEN_COUNT, NULL, began},
        shared->job, error);
}

static rt_status run(const rt_network *network, const rt_job *job, rt_error *error) {
    workshop shared = {.job = job, .task = "logits", .most = 1};
    float *logits =
        malloc((size_t)rt_device_bucket(network->device, POSITIONS) * TOKEN_COUNT * sizeof *logits);
    const rt_status status =
        logits == NULL ? RT_FAIL_MEMORY(error) : follow(network, &shared, logits, error);
    workshop_close(&shared);
    free(logits);
    return status;
}

const rt_task supercon_logits = {
    .size = sizeof(rt_task),
    .name = "logits",
    .summary = "print a row of logits for each of a formula's tokens",
    .options = (const rt_option *const[]){&option_formula, &option_tc, &option_memory_rows,
                                          &option_known, &driver_output, NULL},
    .precision = RT_PRECISION_F32,
    .benchmark_input = supercon_logits_input,
    .run = run,
};
