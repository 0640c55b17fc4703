/* rt logits: the decoder on a formula's own tokens, to compare rt with another implementation. */
#include "workshop.h"

#include <stdlib.h>

static const rt_option option_formula =
    RT_OPTION("formula", .placeholder = "TEXT", .help = "the formula to encode and to follow");

static rt_status write_rows(const rt_job *job, const float *logits, int64_t rows, rt_error *error) {
    buffer text = {0};
    for (int64_t i = 0; i < rows * TOKEN_COUNT; i++) {
        buffer_print(&text, "%.9g%c", (double)logits[i], (i + 1) % TOKEN_COUNT == 0 ? '\n' : '\t');
    }
    spool *output = NULL;
    rt_status status = text.failed
                           ? RT_FAIL_MEMORY(error)
                           : spool_open(rt_config_get(job->config, "logits", &driver_output).text,
                                        job->observer, (spool_assembly){0}, &output, error);
    status = status == RT_OK ? spool_write(output, text.data, text.size, error) : status;
    status = status == RT_OK ? spool_finish(output, error) : status;
    spool_close(output);
    buffer_free(&text);
    return status;
}

static rt_status follow(const rt_network *network, workshop *shared, float *logits,
                        rt_error *error) {
    const rt_setting text = workshop_setting(shared, &option_formula);
    if (text.text == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "logits needs a formula, as in 'rt logits --formula MgB2 --tc 39'");
    }
    material given;
    followed result;
    RT_TRY(material_from(text.text, workshop_setting(shared, &option_tc).text, text.origin, &given,
                         error));
    RT_TRY(workshop_open(shared, network, error));
    RT_TRY(workshop_find_statistics(shared, error));
    RT_TRY(runner_follow(&shared->model, &(const material *){&given}, 1, &result, logits, error));
    return write_rows(shared->job, logits, given.formula.length - 1, error);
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
    .run = run,
};
