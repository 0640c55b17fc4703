/* rt_estimate_run: as few dry runs as give every machine its own batch. */
#include "rt/estimate.h"

#include "bench/bench.h"
#include "estimate/estimate.h"
#include "options.h"

/* What a job is compared with, to tell whether a device's memory holds it back */
static const uint64_t ample_bytes = 80000000000;

/* Writing an output and its provenance file takes from 2.5 MB as text to 6.3 MB as HDF5. */
static const uint64_t writer_bytes = 4400000;

/* Dry runs that several machines share */

typedef struct shared_run {
    bool is_card;
    int64_t best_rows;
    uint64_t room;
    dry_result result;
    tally *tallies; /* for each machine of the table */
} shared_run;

typedef LIST(shared_run) shared_runs;

/* Of machine `index` with `room` bytes of memory. */
static rt_status run_once(estimate *state, shared_runs *runs, size_t index, uint64_t room,
                          dry_result *result, tally *work, rt_error *error) {
    const machine *machines = state->devices.machines.items;
    const size_t count = state->devices.machines.count;
    const bool is_card = machines[index].is_card;
    rt_device_info info = machine_info(&state->job, &machines[index]);
    info.free_bytes = room;
    shared_run *run = NULL;
    for (size_t i = 0; i < runs->count; i++) {
        shared_run *each = &runs->items[i];
        if (each->is_card == is_card && each->best_rows == info.best_rows && each->room == room) {
            run = each;
        }
    }
    if (run == NULL) {
        if ((run = LIST_PUSH(runs)) == NULL) {
            return RT_FAIL_MEMORY(error);
        }
        *run = (shared_run){is_card, info.best_rows, room, .tallies = calloc(count, sizeof(tally))};
        RT_TRY(run->tallies == NULL
                   ? RT_FAIL_MEMORY(error)
                   : dry_run(&state->job, &info, machines + is_card, is_card ? count - 1 : 1,
                             run->tallies + is_card, &run->result, error));
    }
    *result = run->result;
    *work = run->tallies[index];
    return RT_OK;
}

static bool is_much_slower(const tally *work, const tally *ample, const machine *on) {
    return tally_seconds(work, on) > 1.05 * tally_seconds(ample, on);
}

/* One dry run with ample memory serves every similar card that has room for its peak. */
static rt_status forecast_card(estimate *state, shared_runs *runs, size_t index, rt_error *error) {
    const machine *card = &state->devices.machines.items[index];
    forecast *device_forecast = &state->forecasts[index];
    const uint64_t room = machine_info(&state->job, card).free_bytes;
    RT_TRY(run_once(state, runs, index, room > ample_bytes ? room : ample_bytes,
                    &device_forecast->run, &device_forecast->work, error));
    if (device_forecast->run.refusal.status != RT_ERROR_MEMORY &&
        device_forecast->run.peak_bytes <= room) {
        return RT_OK;
    }
    const tally ample = device_forecast->work;
    RT_TRY(
        run_once(state, runs, index, room, &device_forecast->run, &device_forecast->work, error));
    device_forecast->is_cramped = is_much_slower(&device_forecast->work, &ample, card);
    return RT_OK;
}

/* The CPU is forecast first, so that this process's peak memory is a real run's, less its tensors.
 * Measuring the CPU's rates takes memory too, so it comes afterwards. */
static rt_status forecast_processor(estimate *state, shared_runs *runs, rt_error *error) {
    machine *processor = &state->devices.machines.items[0];
    forecast *device_forecast = &state->forecasts[0];
    const uint64_t room = machine_info(&state->job, processor).free_bytes;
    machine unrated = {.bytes_per_second = 1, .f32_flops = 1, .narrow_flops = 1};
    rt_device_info info = machine_info(&state->job, processor);
    RT_TRY(dry_run(&state->job, &info, &unrated, 1, &device_forecast->work, &device_forecast->run,
                   error));
    const uint64_t loading = device_forecast->run.weight_bytes + device_forecast->run.mapped_bytes;
    const uint64_t running =
        device_forecast->run.peak_bytes + (state->job.has_outputs ? writer_bytes : 0);
    device_forecast->other_bytes = bench_peak_host_bytes() +
                                   (loading > running ? loading : running) -
                                   device_forecast->run.peak_bytes;

    RT_TRY(machine_rate(&state->job, device_forecast->report, processor, error));
    RT_TRY(run_once(state, runs, 0, room, &device_forecast->run, &device_forecast->work, error));
    if (device_forecast->run.peak_bytes > room / 2 && room < ample_bytes) {
        dry_result ignored;
        tally ample;
        RT_TRY(run_once(state, runs, 0, ample_bytes, &ignored, &ample, error));
        device_forecast->is_cramped = is_much_slower(&device_forecast->work, &ample, processor);
    }
    return RT_OK;
}

static rt_status forecast_all(estimate *state, rt_error *error) {
    shared_runs runs = {0};
    rt_status status = forecast_processor(state, &runs, error);
    for (size_t i = 1; status == RT_OK && i < state->devices.machines.count; i++) {
        status = forecast_card(state, &runs, i, error);
    }
    for (size_t i = 0; i < runs.count; i++) {
        free(runs.items[i].tallies);
    }
    free(runs.items);
    return status;
}

/* A real job keeps the GPU drivers that it tried in memory, even if it then runs on the CPU, so
 * load them here too. Returns the memory that they took if a GPU would get the job. */
static uint64_t try_drivers(const rt_runtime *runtime) {
    const uint64_t before = bench_peak_host_bytes();
    const char *backend;
    int32_t devices[RT_MOST_LANES];
    int32_t count;
    rt_error ignored;
    const bool has_processor =
        rt_runtime_all_devices(runtime, &backend, devices, &count, &ignored) == RT_OK &&
        strcmp(backend, "cpu") == 0;
    return has_processor ? 0 : bench_peak_host_bytes() - before;
}

static rt_status make(estimate *state, rt_runtime *runtime, const char *task, rt_error *error) {
    RT_TRY(device_table_read(rt_config_get(runtime->config, "estimate", &option_devices),
                             &state->devices, error));
    const size_t count = state->devices.machines.count;
    state->forecasts = calloc(count, sizeof *state->forecasts);
    if (state->forecasts == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    const uint64_t driver_bytes = try_drivers(runtime);
    RT_TRY(dry_job_open(&state->job, runtime, runtime->config, task, false, error));
    state->devices.machines.items[0].name = state->job.opened->device->info.name;
    RT_TRY(measured_read(state, error));
    RT_TRY(forecast_all(state, error));
    state->forecasts[0].other_bytes -= driver_bytes;
    for (size_t i = 0; i < count; i++) {
        RT_TRY(measured_apply(state, i, error));
    }
    return RT_OK;
}

rt_status rt_estimate_run(rt_runtime *runtime, const char *task, char **result, rt_error *error) {
    estimate state = {0};
    rt_status status = make(&state, runtime, task, error);
    if (status == RT_OK) {
        json_t *value = result_of(&state);
        IN_C_LOCALE(*result = json_dumps(value, JSON_INDENT(2) | JSON_REAL_PRECISION(9)));
        json_decref(value);
        status = *result != NULL ? RT_OK : RT_FAIL_MEMORY(error);
    }
    for (size_t i = 0; state.forecasts != NULL && i < state.devices.machines.count; i++) {
        json_decref(state.forecasts[i].report);
        free(state.forecasts[i].report_path);
    }
    free(state.forecasts);
    dry_job_close(&state.job);
    table_free(&state.devices);
    return status;
}
