/* A runtime's profile, from its start to its writing. */
#include "rt/profile.h"

#include "device/device.h"
#include "profile/meter.h"
#include "profile/summary.h"
#include "runtime/runtime.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

rt_status rt_profile_start(rt_runtime *runtime, const rt_profile_request *request,
                           rt_error *error) {
    rt_profile_request settings = {.size = sizeof settings};
    if (request != NULL) {
        sized_copy(&settings, request);
    }
    if (runtime->profile != NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "the runtime has a profile already");
    }
    if (!(settings.since >= 0 && settings.since <= rt_clock_seconds())) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "a profile's start must be an earlier rt_clock_seconds");
    }
    recorder *profile = recorder_create(settings.since, settings.trace_events);
    if (profile == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    runtime->profile = &profile->hook;
    meter_attach(runtime->profile);
    return RT_OK;
}

rt_status rt_profile_stop(rt_runtime *runtime, rt_error *error) {
    recorder *profile = recorder_of(runtime->profile);
    if (profile == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "no profile has been started");
    }
    pthread_mutex_lock(&profile->lock);
    rt_status status = profile->hook.settle(&profile->hook, error);
    recorder_tick(profile);
    profile->is_stopped = true;
    status = status == RT_OK && profile->is_short_of_memory ? RT_FAIL_MEMORY(error) : status;
    pthread_mutex_unlock(&profile->lock);
    return status;
}

typedef rt_status profile_action(recorder *profile, void *context, rt_error *error);

static rt_status when_stopped(const rt_runtime *runtime, profile_action *act, void *context,
                              rt_error *error) {
    recorder *profile = recorder_of(runtime->profile);
    if (profile == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "no profile has been started");
    }
    pthread_mutex_lock(&profile->lock);
    const rt_status status =
        profile->is_stopped ? act(profile, context, error)
                            : RT_FAIL(error, RT_ERROR_INPUT, "the profile has not been stopped");
    pthread_mutex_unlock(&profile->lock);
    return status;
}

/* A bit for each. Memory's ceiling comes with any of them, so there is always one. */
static uint32_t precisions_used(const recorder *profile) {
    uint32_t used = 0;
    for (const profile_row *row = profile->rows.items;
         row < profile->rows.items + profile->rows.count; row++) {
        used |= category_multiplies(row->label.category) && row->flops > 0
                    ? 1U << row->label.precision
                    : 0;
    }
    /* A backend without bf16 does such attention in f32. */
    return used == 0 || (used & ~profile->info.precisions) != 0
               ? (used & profile->info.precisions) | 1U << RT_PRECISION_F32
               : used;
}

static rt_status measure_on(recorder *profile, const rt_device *device, rt_error *error) {
    const uint32_t used = precisions_used(profile);
    double bytes_per_second = 0;
    for (int32_t each = 0; each < PRECISIONS; each++) {
        rt_ceilings found = {.size = sizeof found};
        if ((used >> each & 1U) != 0) {
            RT_TRY(device->backend->measure(device->context, (rt_precision)each, &found, error));
        }
        profile->flops_per_second[each] =
            isfinite(found.flops_per_second) ? found.flops_per_second : 0;
        bytes_per_second = fmax(bytes_per_second, found.bytes_per_second);
    }
    profile->bytes_per_second = isfinite(bytes_per_second) ? bytes_per_second : 0;
    return RT_OK;
}

static rt_status measure(recorder *profile, void *context, rt_error *error) {
    (void)context;
    if (profile->backend == NULL || profile->backend->measure == NULL) {
        return RT_OK;
    }
    const double start = rt_clock_seconds();
    /* The backend's messages were shown when the device was first opened. */
    const rt_observer deaf = {.size = sizeof deaf};
    rt_device_request request = profile->request;
    request.observer = &deaf;
    rt_device *device = NULL;
    rt_status status = device_open(profile->backend_name, profile->backend, &request,
                                   &profile->info, &device, error);
    status = status == RT_OK ? measure_on(profile, device, error) : status;
    device_close(device);
    profile->ceiling_seconds += rt_clock_seconds() - start;
    return status;
}

rt_status rt_profile_measure_ceilings(rt_runtime *runtime, rt_error *error) {
    return when_stopped(runtime, measure, NULL, error);
}

typedef struct destination {
    rt_profile_format format;
    FILE *stream;
} destination;

static rt_status write_to(recorder *profile, void *context, rt_error *error) {
    const destination *to = context;
    if (to->format == RT_PROFILE_TRACE) {
        return profile->most_events > 0
                   ? write_trace(profile, to->stream, error)
                   : RT_FAIL(error, RT_ERROR_INPUT, "the profile was started with no trace");
    }
    summary totals;
    rt_status status = summary_make(profile, &totals, error);
    if (status == RT_OK && to->format == RT_PROFILE_JSON) {
        status = write_json(&totals, to->stream, error);
    } else if (status == RT_OK) {
        write_table(&totals, to->stream);
    }
    free(totals.lines.items);
    return status;
}

rt_status rt_profile_write(const rt_runtime *runtime, rt_profile_format format, FILE *stream,
                           rt_error *error) {
    if ((uint32_t)format > RT_PROFILE_TRACE) {
        return RT_FAIL(error, RT_ERROR_INPUT, "a profile has no format %d", (int)format);
    }
    rt_status status;
    IN_C_LOCALE(status = when_stopped(runtime, write_to, &(destination){format, stream}, error));
    if (status == RT_OK && (fflush(stream) != 0 || ferror(stream))) {
        return RT_FAIL(error, RT_ERROR_IO, "cannot write the profile: %s", strerror(errno));
    }
    return status;
}
