/* rt_estimate_run: as few dry runs as give every machine its own batch. */
#include "rt/estimate.h"

#include "bench/bench.h"
#include "estimate/estimate.h"
#include "options.h"

/* What a job is compared with, to tell whether a device's memory holds it back */
static const uint64_t ample_bytes = 80000000000;

/* Writing a file and its record takes from 2.5 MB as text to 6.3 MB as HDF5. */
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
static rt_status run_once(estimate *made, shared_runs *runs, size_t index, uint64_t room,
                          dry_result *result, tally *work, rt_error *error) {
    const machine *machines = made->devices.machines.items;
    const size_t count = made->devices.machines.count;
    const bool is_card = machines[index].is_card;
    rt_device_info info = machine_info(&made->job, &machines[index]);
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
                   : dry_run(&made->job, &info, machines + is_card, is_card ? count - 1 : 1,
                             run->tallies + is_card, &run->result, error));
    }
    *result = run->result;
    *work = run->tallies[index];
    return RT_OK;
}

static bool is_much_slower(const tally *work, const tally *ample, const machine *on) {
    return tally_seconds(work, on) > 1.05 * tally_seconds(ample, on);
}

/* A run with memory to spare stands for every card like it that it would fit. */
static rt_status forecast_card(estimate *made, shared_runs *runs, size_t index, rt_error *error) {
    const machine *card = &made->devices.machines.items[index];
    forecast *own = &made->forecasts[index];
    const uint64_t room = machine_info(&made->job, card).free_bytes;
    RT_TRY(run_once(made, runs, index, room > ample_bytes ? room : ample_bytes, &own->run,
                    &own->work, error));
    if (own->run.refusal.status != RT_ERROR_MEMORY && own->run.peak_bytes <= room) {
        return RT_OK;
    }
    const tally ample = own->work;
    RT_TRY(run_once(made, runs, index, room, &own->run, &own->work, error));
    own->is_cramped = is_much_slower(&own->work, &ample, card);
    return RT_OK;
}

/* The processor comes first, so that this process has then held what the real one would, less the
 * device's memory. Its rates are measured only after that, which takes memory too. */
static rt_status forecast_processor(estimate *made, shared_runs *runs, rt_error *error) {
    machine *processor = &made->devices.machines.items[0];
    forecast *own = &made->forecasts[0];
    const uint64_t room = machine_info(&made->job, processor).free_bytes;
    machine unrated = {.bytes_per_second = 1, .f32_flops = 1, .narrow_flops = 1};
    rt_device_info info = machine_info(&made->job, processor);
    RT_TRY(dry_run(&made->job, &info, &unrated, 1, &own->work, &own->run, error));
    const uint64_t loading = own->run.weight_bytes + own->run.mapped_bytes;
    const uint64_t running = own->run.peak_bytes + (made->job.has_outputs ? writer_bytes : 0);
    own->other_bytes =
        bench_peak_host_bytes() + (loading > running ? loading : running) - own->run.peak_bytes;

    RT_TRY(machine_rate(&made->job, own->report, processor, error));
    RT_TRY(run_once(made, runs, 0, room, &own->run, &own->work, error));
    if (own->run.peak_bytes > room / 2 && room < ample_bytes) {
        dry_result ignored;
        tally ample;
        RT_TRY(run_once(made, runs, 0, ample_bytes, &ignored, &ample, error));
        own->is_cramped = is_much_slower(&own->work, &ample, processor);
    }
    return RT_OK;
}

static rt_status forecast_all(estimate *made, rt_error *error) {
    shared_runs runs = {0};
    rt_status status = forecast_processor(made, &runs, error);
    for (size_t i = 1; status == RT_OK && i < made->devices.machines.count; i++) {
        status = forecast_card(made, &runs, i, error);
    }
    for (size_t i = 0; i < runs.count; i++) {
        free(runs.items[i].tallies);
    }
    free(runs.items);
    return status;
}

/* A job that looks for a GPU first holds the drivers that it tried, even if it ends up on the
 * processor. So this process tries them too. It gives what they took if they would have the job. */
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

static rt_status make(estimate *made, rt_runtime *runtime, const char *task, rt_error *error) {
    RT_TRY(device_table_read(rt_config_get(runtime->config, "estimate", &option_devices),
                             &made->devices, error));
    const size_t count = made->devices.machines.count;
    made->forecasts = calloc(count, sizeof *made->forecasts);
    if (made->forecasts == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    const uint64_t driver_bytes = try_drivers(runtime);
    RT_TRY(dry_job_open(&made->job, runtime, runtime->config, task, false, error));
    made->devices.machines.items[0].name = made->job.opened->device->info.name;
    RT_TRY(measured_read(made, error));
    RT_TRY(forecast_all(made, error));
    made->forecasts[0].other_bytes -= driver_bytes;
    for (size_t i = 0; i < count; i++) {
        RT_TRY(measured_apply(made, i, error));
    }
    return RT_OK;
}

rt_status rt_estimate_run(rt_runtime *runtime, const char *task, char **result, rt_error *error) {
    estimate made = {0};
    rt_status status = make(&made, runtime, task, error);
    if (status == RT_OK) {
        json_t *value = result_of(&made);
        IN_C_LOCALE(*result = json_text_of(value, JSON_INDENT(2) | JSON_REAL_PRECISION(9)));
        json_decref(value);
        status = *result != NULL ? RT_OK : RT_FAIL_MEMORY(error);
    }
    for (size_t i = 0; made.forecasts != NULL && i < made.devices.machines.count; i++) {
        json_decref(made.forecasts[i].report);
        free(made.forecasts[i].report_path);
    }
    free(made.forecasts);
    dry_job_close(&made.job);
    table_free(&made.devices);
    return status;
}
