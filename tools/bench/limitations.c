#include "bench/bench.h"
#include "device/device.h"

#if defined(__OPTIMIZE__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
static const bool is_for_speed = true;
#else
static const bool is_for_speed = false;
#endif

/* Whether one end of a measurement's spread is over `factor` times the other. */
static bool is_wide(const json_t *report, const char *name, double factor) {
    const json_t *spread = json_object_get(json_object_get(report, "spread"), name);
    return json_number_value(json_object_get(spread, "most")) >
           factor * json_number_value(json_object_get(spread, "least"));
}

static bool reads_own_file(json_t *inputs) {
    const char *name;
    json_t *entry;
    json_object_foreach (inputs, name, entry) {
        if (strcmp(name, "model") != 0 && json_is_string(json_object_get(entry, "path"))) {
            return true;
        }
    }
    return false;
}

json_t *limitations_of(const benchmark *done, const json_t *report) {
    const rt_model *model = done->model;
    const int32_t rank = model->device->info.rank;
    const rt_work *first = &done->samples[0].work;
    bool is_uneven = false;
    for (int64_t i = 1; i < done->sample_count; i++) {
        is_uneven = is_uneven || done->samples[i].work.flops != first->flops;
    }
    const struct {
        bool applies;
        const char *text;
    } all[] = {
        {!is_for_speed, "This build is unoptimised or sanitized."},
        {rank < RT_RANK_CPU, "The device is a software driver, and says nothing of a GPU."},
        {model->path != NULL && strncmp(model->path, "random:", strlen("random:")) == 0,
         "The weights are random."},
        {!reads_own_file(json_object_get(report, "inputs")), "No file of real input was read."},
        {true, "Results are thrown away, so compressing and writing them is not timed."},
        {model->precision != model->wanted_precision ||
             model->cache_precision != model->wanted_cache_precision,
         "The backend lacks the task's usual precision, so a wider one ran."},
        {json_integer_value(json_object_get(report, "expansions")) > 0,
         "Some composite ops ran as primitives, which is slow."},
        {done->warmup_count == 0, "There was no warm-up, so the first sample is cold."},
        {done->sample_count < 4, "There are too few samples to judge the noise."},
        {is_wide(report, "records_per_second", 1.1), "The samples differ by over a tenth."},
        {is_uneven, "The samples did different amounts of arithmetic."},
        {is_wide(report, "ceiling_flops_per_second", 1.1) ||
             is_wide(report, "ceiling_bytes_per_second", 1.1),
         "The device's own speed drifted by over a tenth during the benchmark."},
        {done->is_timing_only, "No ceiling was measured, and no file was hashed."},
        {first->flops == 0, "The task does not count its arithmetic, so it has no ceiling."},
        {rank != RT_RANK_CPU, "Device memory is what rt allocated, without the driver's own."},
    };
    json_t *list = json_array();
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        if (all[i].applies && json_array_append_new(list, json_string(all[i].text)) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}
