/* An estimate as JSON. */
#include "estimate/estimate.h"

#include <inttypes.h>
#include <math.h>

static const char *const limits[] = {[TALLY_ARITHMETIC] = "arithmetic",
                                     [TALLY_BANDWIDTH] = "bandwidth",
                                     [TALLY_LAUNCHES] = "launches",
                                     [TALLY_HOST] = "host"};

static bool fits(const forecast *device_forecast) {
    return device_forecast->run.refusal.status == RT_OK && device_forecast->run.failures == 0;
}

static double run_seconds(const estimate *state, size_t index) {
    const forecast *device_forecast = &state->forecasts[index];
    return device_forecast->slowness *
           tally_seconds(&device_forecast->work, &state->devices.machines.items[index]);
}

static double whole_seconds(const estimate *state, size_t index) {
    const dry_result *run = &state->forecasts[index].run;
    const double weights =
        (double)run->weight_bytes / rt_precision_bytes(state->job.opened->precision);
    return start_seconds(&state->devices.machines.items[index], weights, (double)run->peak_bytes) +
           run_seconds(state, index);
}

static double dollars(const estimate *state, size_t index) {
    return state->devices.machines.items[index].dollars_per_hour * whole_seconds(state, index) /
           3600;
}

/* The largest part of the time. A card hides the host's, unless that is more than all the rest. */
static const char *limit_of(const forecast *device_forecast, const machine *on) {
    const double *of = device_forecast->work.of;
    if (!fits(device_forecast) || device_forecast->is_cramped) {
        return device_forecast->run.refusal.status == RT_ERROR_UNAVAILABLE ? NULL : "capacity";
    }
    if (on->is_card && of[TALLY_HOST] >= tally_seconds(&device_forecast->work, on)) {
        return limits[TALLY_HOST];
    }
    int32_t largest = TALLY_ARITHMETIC;
    for (int32_t part = largest; part <= (on->is_card ? TALLY_LAUNCHES : TALLY_HOST); part++) {
        largest = of[part] > of[largest] ? part : largest;
    }
    return limits[largest];
}

static json_t *figures_of(const estimate *state, size_t index) {
    const forecast *device_forecast = &state->forecasts[index];
    const double *of = device_forecast->work.of;
    const double seconds = run_seconds(state, index);
    const struct {
        const char *key;
        double value;
    } figures[] = {
        {"seconds", whole_seconds(state, index)},
        {"dollars", dollars(state, index)},
        {"run_seconds", seconds},
        {"records_per_second", (double)device_forecast->run.records / seconds},
        {"share_of_ceiling", forecast_ceiling_seconds(state, index) / seconds},
        {"arithmetic_seconds", device_forecast->slowness * of[TALLY_ARITHMETIC]},
        {"bandwidth_seconds", device_forecast->slowness * of[TALLY_BANDWIDTH]},
        {"launch_seconds", device_forecast->slowness * of[TALLY_LAUNCHES]},
        {"host_seconds", device_forecast->slowness * of[TALLY_HOST]},
        {"flops", of[TALLY_FLOPS]},
        {"weight_bytes", of[TALLY_BYTES + HOME_WEIGHTS]},
        {"cache_bytes", of[TALLY_BYTES + HOME_CACHE]},
        {"activation_bytes", of[TALLY_BYTES + HOME_ACTIVATIONS]},
        {"launches", of[TALLY_KERNELS]},
    };
    const uint64_t peak = device_forecast->run.peak_bytes + device_forecast->other_bytes;
    json_t *object = json_pack("{s:I, s:I}", "peak_memory_bytes", (json_int_t)peak,
                               "peak_device_bytes", (json_int_t)device_forecast->run.peak_bytes);
    for (size_t i = 0; object != NULL && i < COUNT_OF(figures); i++) {
        if (json_object_set_new(object, figures[i].key, json_figure(figures[i].value)) != 0) {
            json_decref(object);
            object = NULL;
        }
    }
    return object;
}

static json_t *efficiency_of(const forecast *device_forecast) {
    if (device_forecast->report == NULL || device_forecast->run.refusal.status != RT_OK) {
        return json_pack("{s:s, s:n, s:n, s:n, s:n}", "source", "assumed", "report", "backend",
                         "is_recounted", "speed_over_assumed");
    }
    return json_pack("{s:s, s:o, s:s, s:b, s:o}", "source", "measured", "report",
                     json_text(device_forecast->report_path), "backend",
                     report_text(device_forecast->report, "backend"), "is_recounted",
                     device_forecast->is_recounted, "speed_over_assumed",
                     json_figure(1 / device_forecast->slowness));
}

static json_t *device_of(const estimate *state, size_t index) {
    const machine *on = &state->devices.machines.items[index];
    const forecast *device_forecast = &state->forecasts[index];
    const bool runs = device_forecast->run.refusal.status == RT_OK;
    char name[300];
    snprintf(name, sizeof name, on->is_card ? "%.200s" : "%.128s (%.128s)", on->name,
             state->job.opened->device->info.detail);
    char skipped[128];
    snprintf(skipped, sizeof skipped, "%" PRIu64 " or more of the %s would be skipped as too large",
             device_forecast->run.failures, device_forecast->run.unit);
    return json_pack(
        "{s:o, s:o, s:o, s:b, s:o, s:s?, s:o, s:o, s:o}", "id", json_text(on->id), "name",
        json_text(name), "dollars_per_hour", json_figure(on->dollars_per_hour), "fits",
        fits(device_forecast), "reason",
        fits(device_forecast) ? json_null()
                              : json_text(runs ? skipped : device_forecast->run.refusal.message),
        "limit", limit_of(device_forecast, on), "batch",
        runs && device_forecast->run.batch > 0 ? json_integer(device_forecast->run.batch)
                                               : json_null(),
        "efficiency", efficiency_of(device_forecast), "estimated",
        fits(device_forecast) ? figures_of(state, index) : json_null());
}

/* The ids of the machines that fit and have the figure, least first, and in the table's order on a
 * tie. */
static json_t *ranking(const estimate *state, double (*figure)(const estimate *, size_t)) {
    const size_t count = state->devices.machines.count;
    json_t *ids = json_array();
    for (size_t i = 0; ids != NULL && i < count; i++) {
        if (!fits(&state->forecasts[i]) || isnan(figure(state, i))) {
            continue;
        }
        size_t place = 0;
        for (size_t k = 0; k < i; k++) {
            place += fits(&state->forecasts[k]) && figure(state, k) <= figure(state, i);
        }
        if (json_array_insert_new(ids, place, json_text(state->devices.machines.items[i].id)) !=
            0) {
            json_decref(ids);
            ids = NULL;
        }
    }
    return ids;
}

json_t *result_of(const estimate *state) {
    const rt_model *model = state->job.opened;
    const dry_result *any = NULL;
    json_t *devices = json_array();
    for (size_t i = 0; devices != NULL && i < state->devices.machines.count; i++) {
        const dry_result *run = &state->forecasts[i].run;
        any = any == NULL && run->refusal.status == RT_OK ? run : any;
        if (json_array_append_new(devices, device_of(state, i)) != 0) {
            json_decref(devices);
            devices = NULL;
        }
    }
    return json_pack("{s:i, s:s, s:o, s:s, s:s, s:o, s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:o}",
                     "format_version", 1, "generated_by", "rt estimate", "runtime",
                     json_sprintf("rt %s", rt_version()), "task", model->task, "family",
                     model->plugin->info.name, "model",
                     model->path != NULL ? json_text(model->path) : json_null(), "precision",
                     rt_precision_name(model->precision), "cache_precision",
                     rt_precision_name(model->cache_precision), "unit",
                     any != NULL ? json_text(any->unit) : json_null(), "records",
                     any != NULL ? json_integer((json_int_t)any->records) : json_null(), "table",
                     json_text(state->devices.path), "by_time", ranking(state, whole_seconds),
                     "by_cost", ranking(state, dollars), "devices", devices);
}
