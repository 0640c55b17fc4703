#include "trials.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_RESULTS = MOST_SAMPLE_BYTES }; /* an output and a cache, even of bf16 */

const rt_option option_self_test =
    RT_OPTION("self_test", .type = RT_OPTION_FLAG, .placeholder = "yes|no", .fallback = "yes",
              .help = "check the tuned kernels when the device opens");

static rt_status run_step(const tested_device *device, const rt_step *step, rt_error *error) {
    rt_executable *executable;
    RT_TRY(device->backend->compile(device->context, &step, 1, &executable, error));
    const rt_status status = device->backend->run(device->context, executable, error);
    device->backend->discard(device->context, executable);
    return status;
}

/* Runs the trial, and gives the number of results: its outputs but an int8 cache, as f32. Each run
 * starts from tensors made anew, so nothing that the other form wrote can pass for this one's. */
static int64_t run_form(samples *from, trials kind, int32_t index, trial *made, float *results) {
    const tested_device *device = from->device;
    if (!make_trial(from, kind, index, made) || from->status != RT_OK) {
        return 0;
    }
    from->status = run_step(device, &made->step, from->error);
    int64_t count = 0;
    for (const rt_tensor *out = made->step.outputs;
         out->buffer != NULL && out->dtype != RT_Q8 && from->status == RT_OK; out++) {
        const int64_t length = rt_shape_count(&out->shape);
        float *wide = results + count;
        from->status =
            device->backend->read(device->context, out->buffer, 0, wide, out->bytes, from->error);
        for (int64_t i = length - 1; i >= 0 && out->dtype == RT_BF16; i--) {
            uint16_t half;
            memcpy(&half, (const char *)wide + 2 * i, sizeof half);
            wide[i] = rt_bf16_widen(half);
        }
        count += length;
    }
    return count;
}

static bool agree(const float *plain, const float *tuned, int64_t count, float tolerance) {
    float largest = 0;
    for (int64_t i = 0; i < count; i++) {
        largest = fmaxf(largest, fabsf(plain[i]));
    }
    bool all = true;
    for (int64_t i = 0; i < count; i++) {
        all = all && fabsf(plain[i] - tuned[i]) <= tolerance * largest;
    }
    return all;
}

/* results: [2, MOST_RESULTS] */
static bool passes(samples *from, const tuned_kernels *part, float *results) {
    for (int32_t index = 0;; index++) {
        trial made;
        *part->are_on = false;
        const int64_t count = run_form(from, part->kind, index, &made, results);
        *part->are_on = true;
        run_form(from, part->kind, index, &made, results + MOST_RESULTS);
        if (count == 0 || from->status != RT_OK) {
            return true;
        }
        if (!agree(results, results + MOST_RESULTS, count, made.tolerance)) {
            return false;
        }
    }
}

rt_status self_test(const tested_device *device, const tuned_kernels *parts, size_t count,
                    rt_error *error) {
    if (rt_config_get(device->config, device->backend_name, &option_self_test).integer == 0) {
        for (size_t i = 0; i < count; i++) {
            *parts[i].are_on = true;
        }
        return RT_OK;
    }
    float *results = calloc(3, sizeof(float[MOST_RESULTS]));
    if (results == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    samples from = {
        .device = device, .error = error, .host = results + (ptrdiff_t)2 * MOST_RESULTS};
    for (const tuned_kernels *part = parts; part < parts + count && from.status == RT_OK; part++) {
        *part->are_on = passes(&from, part, results);
        if (!*part->are_on) {
            rt_say(device->observer, RT_WARNING,
                   "the %s failed their self-test on %s; using the plain ones, which are slower",
                   part->name, device->name);
        } else if (from.status != RT_OK && from.status != RT_ERROR_MEMORY) {
            rt_error_set(error, from.status,
                         "in the self-test of the %s, %s; --set %s.kernels=plain leaves them out",
                         part->name, error->message, device->backend_name);
        }
    }
    for (size_t i = 0; i < RT_MAX_INPUTS && from.buffers[i] != NULL; i++) {
        device->backend->release(device->context, from.buffers[i]);
    }
    free(results);
    return from.status;
}
