/* Times a task beside the device's own ceilings. */
#include "device/device.h"
#include "runtime/runtime.h"

#include <math.h>
#include <stdlib.h>

/* So that the memory which timing the device takes does not count as the task's. */
static void reset_peak_memory(void) {
    FILE *file = fopen("/proc/self/clear_refs", "we");
    if (file != NULL) {
        fputs("5", file);
        fclose(file);
    }
}

uint64_t rt_peak_host_bytes(void) {
    static const char label[] = "VmHWM:";
    FILE *file = fopen("/proc/self/status", "re");
    if (file == NULL) {
        return 0;
    }
    uint64_t kilobytes = 0;
    for (char line[256]; fgets(line, sizeof line, file) != NULL;) {
        if (strncmp(line, label, strlen(label)) == 0) {
            kilobytes = strtoull(line + strlen(label), NULL, 10);
        }
    }
    fclose(file);
    return kilobytes * 1024;
}

static rt_status raise_ceilings(const rt_model *model, rt_bench *bench, rt_error *error) {
    rt_device *device = model->device;
    rt_ceilings found = {.size = sizeof found};
    rt_status status = RT_OK;
    if (device->backend->measure != NULL) {
        WITH_DEVICE(device, status = device->backend->measure(device->context, model->precision,
                                                              &found, error));
    }
    bench->flops_per_second = fmax(bench->flops_per_second, found.flops_per_second);
    bench->bytes_per_second = fmax(bench->bytes_per_second, found.bytes_per_second);
    return status;
}

static void summarise(const rt_model *model, const rt_work *work, rt_bench *bench) {
    const rt_device *device = model->device;
    snprintf(bench->backend, sizeof bench->backend, "%s", device->name);
    snprintf(bench->device, sizeof bench->device, "%s (%s)", device->info.name,
             device->info.detail);
    bench->precision = rt_precision_name(model->precision);
    bench->cache_precision = rt_precision_name(model->cache_precision);
    bench->unit = work->unit != NULL ? work->unit : "records";
    bench->records = work->records;
    bench->batch = work->batch;
    bench->run_seconds = work->seconds;
    memcpy(bench->figures, work->figures, sizeof bench->figures);
    bench->flops = work->flops;
    bench->weight_bytes = work->weight_bytes;
    bench->cache_bytes = work->cache_bytes;
    bench->tokens = work->tokens;
    bench->passes = work->passes;
    bench->guesses = work->guesses;
    bench->accepted = work->accepted;
    for (int32_t op = 0; op < OP_ID_LIMIT; op++) {
        bench->expansions += device->expanded[op];
    }
    if (bench->flops_per_second > 0 && bench->bytes_per_second > 0) {
        bench->ceiling_seconds = fmax(work->flops / bench->flops_per_second,
                                      work->weight_bytes / bench->bytes_per_second) +
                                 work->cache_bytes / bench->bytes_per_second;
    }
}

static rt_status time_task(rt_model *model, rt_checkpoint *checkpoint, const char *task,
                           const rt_config *options, rt_bench *bench, rt_error *error) {
    RT_TRY(raise_ceilings(model, bench, error));
    reset_peak_memory();
    const double start = rt_clock_seconds();
    RT_TRY(model_fill(model, checkpoint, error));
    bench->load_seconds += rt_clock_seconds() - start;

    rt_observer observer = model->runtime->observer;
    observer.write = NULL;
    rt_work work = {.size = sizeof work};
    const rt_job job = {
        .size = sizeof job, .observer = &observer, .benchmark = true, .work = &work};
    RT_TRY(model_run(model, task, options, job, error));
    bench->peak_host_bytes = rt_peak_host_bytes();
    RT_TRY(raise_ceilings(model, bench, error));
    summarise(model, &work, bench);
    return RT_OK;
}

static const char *standard_model(const rt_runtime *runtime, const char *name) {
    const rt_task *task;
    for (size_t i = 0; (task = rt_runtime_task(runtime, i)) != NULL; i++) {
        if (strcmp(task->name, name) == 0 && task->benchmark_model != NULL) {
            return task->benchmark_model;
        }
    }
    return NULL;
}

rt_status rt_bench_run(rt_runtime *runtime, const char *task, const rt_config *options,
                       rt_bench *bench, rt_error *error) {
    RT_TRY(rt_runtime_check_task(runtime, task, error));
    const char *standard = standard_model(runtime, task);
    if (standard == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "'%s' has no benchmark", task);
    }
    const rt_setting named = runtime_setting(runtime, &option_model_path);
    const char *path = named.given ? named.text : standard;
    rt_bench result = {.size = sizeof result};
    snprintf(result.model, sizeof result.model, "%s", path);

    rt_model *model = NULL;
    rt_checkpoint *checkpoint = NULL;
    const double start = rt_clock_seconds();
    rt_status status = model_open(runtime, path, task, &model, &checkpoint, error);
    result.load_seconds = rt_clock_seconds() - start;
    if (status == RT_OK) {
        status = time_task(model, checkpoint, task, options, &result, error);
    }
    rt_checkpoint_close(checkpoint);
    rt_model_close(model);
    sized_copy(bench, &result);
    return status;
}
