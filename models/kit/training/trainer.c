#include "training/trainer.h"
#include "driver/driver.h"

#include "training/parameters.h"
#include "training/run.h"

#include <inttypes.h>
#include <stdlib.h>

/* Steps */

/* A checkpoint comes between the gradient and the update, when the weights are known to be good. */
static rt_status take_step(trainer *run, rt_error *error) {
    progress *state = &run->state;
    const epoch now = batches_epoch(run, state->step);
    const training_batch batch = batches_at(run, SET_TRAINING, state->step - now.first_step, true);
    batch_result result;
    RT_TRY(batches_run(run, &batch, &result, error));
    RT_TRY(checks_go_on(run, error));
    if (run->folder.path != NULL && rt_clock_seconds() - run->saved_at >= run->given->save_every) {
        RT_TRY(checks_save(run, error));
    }
    RT_TRY(engine_update(&run->steps, &result, state->step,
                         recipe_rate(run->given, state->step, run->total, batch.epoch), error));
    batches_tally(state->since_check, &result, batch.count);
    batches_tally(state->this_epoch, &result, batch.count);
    if (++state->step == now.first_step + now.steps) {
        batches_take_means(state->this_epoch, state->last_epoch);
    }
    return RT_OK;
}

static rt_status take_steps(trainer *run, rt_error *error) {
    enum { UNTIMED_STEPS = 2 };
    const int64_t untimed =
        run->job->benchmark && run->total > UNTIMED_STEPS ? UNTIMED_STEPS : run->state.step;
    rt_work *work = run->job->work;
    work->batch = run->given->batch;
    double start = rt_clock_seconds();
    for (;;) {
        RT_TRY(checks_are_due(run) ? checks_run(run, error) : RT_OK);
        if (run->state.step >= run->total || checks_lost_patience(run)) {
            break;
        }
        if (run->state.step == untimed) {
            start = rt_clock_seconds();
            run->steps.flops = 0;
            benchmark_starts(run->job);
        }
        RT_TRY(take_step(run, error));
    }
    /* The last update may still be running on the device. */
    float any;
    RT_TRY(rt_store_read(run->model->trained->store, parameter_at(run->model->trained, 0)->value, 0,
                         &any, sizeof any, error));
    work->seconds = rt_clock_seconds() - start;
    work->unit = "steps";
    work->records = (uint64_t)(run->state.step - untimed);
    work_add_figure(work, "latency_seconds", work->seconds / (double)work->records);
    work->flops = run->steps.flops;
    /* Each step writes the gradient, reads it and three more tensors, and writes those. */
    work->cache_bytes =
        2 * (double)rt_store_bytes(run->model->trained->store) * (double)work->records;
    return RT_OK;
}

static rt_status conclude(trainer *run, rt_error *error) {
    const rt_observer *observer = run->job->observer;
    const training_batch batch = batches_at(run, SET_TRAINING, 0, false);
    batch_result result;
    RT_TRY(batches_run(run, &batch, &result, error));
    RT_TRY(checks_save(run, error));
    if (run->state.step < run->total) {
        rt_say(observer, RT_NOTE,
               "stopping early: the validation loss has not fallen since step %" PRId64,
               (int64_t)run->state.best_step);
    }
    char path[PATH_MAX];
    RT_TRY(keeps_best(run)
               ? parameters_load(run->model->trained, folder_path(&run->folder, MODEL_FILE, path),
                                 false, error)
               : RT_OK);
    buffer text = {0};
    buffer_print(&text, "steps\t%" PRId64 "\nkept_step\t%" PRId64 "\n", (int64_t)run->state.step,
                 (int64_t)(keeps_best(run) ? run->state.best_step : run->state.step));
    rt_status status =
        run->model->report != NULL ? run->model->report(run->model->context, &text, error) : RT_OK;
    if (status == RT_OK) {
        status = folder_write(&run->folder, "report.tsv", &text, error);
    }
    if (status == RT_OK && observer->write != NULL) {
        status = observer->write(observer->context, text.data, text.size, error);
    }
    buffer_free(&text);
    return status;
}

/* Starting */

static rt_status identify(trainer *run, rt_error *error) {
    json_t *identity = run->state.identity = json_object();
    const bool is_cosine = run->given->schedule == SCHEDULE_COSINE;
    const bool is_whole =
        identity != NULL &&
        recipe_record(run->job, (const rt_option *const[]){RECIPE_FIXED_KEYS(RECIPE_LIST) NULL},
                      identity) &&
        json_object_set_new(identity, "steps", json_integer(is_cosine ? run->total : 0)) == 0 &&
        json_object_update(identity, run->model->identity) == 0;
    run->state.history = json_array();
    return is_whole && run->state.history != NULL ? RT_OK : RT_FAIL_MEMORY(error);
}

static rt_status find_state(trainer *run, rt_error *error) {
    RT_TRY(identify(run, error));
    RT_TRY(run->folder.path != NULL ? folder_open(&run->folder, run->given->resumes, error)
                                    : RT_OK);
    if (!run->folder.has_state) {
        uint64_t seed;
        RT_TRY(seed_choose(run->job, "train", &seed, error));
        run->state.seed = (json_int_t)seed;
        return RT_OK;
    }
    json_t *packed;
    RT_TRY(folder_read_state(&run->folder, &packed, error));
    const rt_status status = progress_unpack(packed, run->folder.path, &run->state, error);
    json_decref(packed);
    const rt_setting seed = recipe_setting(run->job, &seed_option);
    if (status == RT_OK && seed.given && seed.integer != run->state.seed) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: cannot resume, since its run had seed %" PRId64,
                       run->folder.path, (int64_t)run->state.seed);
    }
    return status;
}

static rt_status fill_weights(const trainer *run, rt_error *error) {
    const training_task *model = run->model;
    char path[PATH_MAX];
    if (run->folder.has_state) {
        rt_say(run->job->observer, RT_NOTE, "going on after step %" PRId64,
               (int64_t)run->state.step);
        return parameters_load(model->trained, folder_path(&run->folder, STATE_FILE, path), true,
                               error);
    }
    if (model->start != NULL) {
        return parameters_load(model->trained, model->start, false, error);
    }
    RT_TRY(parameters_start(model->trained, (uint64_t)run->state.seed, error));
    return model->begin != NULL ? model->begin(model->context, error) : RT_OK;
}

static rt_status train(trainer *run, rt_error *error) {
    const training_task *model = run->model;
    const recipe *given = run->given;
    const uint64_t *examples = model->examples;
    if (examples[SET_TRAINING] == 0 || (given->patience > 0 && !validates(run))) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: --validation leaves nothing %s", given->data,
                       examples[SET_TRAINING] == 0 ? "to train on" : "for --patience to go by");
    }
    const double total = given->steps > 0      ? (double)given->steps
                         : run->job->benchmark ? 10
                                               : epochs_steps(model, given->batch, given->epochs);
    if (total > INT32_MAX) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "a run has at most %d steps, and this would have %.0f", INT32_MAX, total);
    }
    run->total = (int64_t)total;
    run->order = calloc(examples[SET_TRAINING] + examples[SET_VALIDATION], sizeof *run->order);
    if (run->order == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    for (uint64_t i = 0; i < examples[SET_VALIDATION]; i++) {
        run->order[examples[SET_TRAINING] + i] = i;
    }
    RT_TRY(find_state(run, error));
    RT_TRY(engine_open(&run->steps, model, given, run->state.micro_batch, error));
    if (run->steps.was_refused) {
        rt_say(run->job->observer, RT_NOTE,
               "the device refused memory that it had called free, so training takes less");
    }
    if (run->state.micro_batch > 0 && run->state.micro_batch != run->steps.micro_batch) {
        rt_say(run->job->observer, RT_WARNING,
               "the run had passes of %" PRId64 ", so it will not round as an unbroken one would",
               (int64_t)run->state.micro_batch);
    }
    run->state.micro_batch = run->steps.micro_batch;
    RT_TRY(run->job->dry_run == NULL ? fill_weights(run, error) : RT_OK);
    char size[RT_SIZE_TEXT];
    rt_say(run->job->observer, RT_NOTE,
           "%" PRIu64 " examples and %" PRIu64 " for validation; passes of %" PRId64
           "%s take up to %s",
           examples[SET_TRAINING], examples[SET_VALIDATION], run->steps.micro_batch,
           run->steps.recomputes ? ", with recomputation," : "",
           rt_size_text(run->steps.bytes, size));
    if (run->folder.path != NULL && model->config != NULL) {
        RT_TRY(folder_write_config(&run->folder, model->config(model->context), error));
    }
    if (run->folder.path != NULL && model->describe != NULL) {
        RT_TRY(model->describe(model->context, &run->folder, error));
    }
    run->saved_at = run->told_at = rt_clock_seconds();
    const bool rehearses = run->job->dry_run != NULL && !run->job->benchmark && validates(run);
    RT_TRY(rehearses ? checks_rehearse(run, error) : RT_OK);
    RT_TRY(take_steps(run, error));
    return run->folder.path != NULL ? conclude(run, error) : RT_OK;
}

rt_status trainer_run(const training_task *model, const recipe *given, const rt_job *job,
                      rt_error *error) {
    trainer run = {.model = model,
                   .given = given,
                   .job = job,
                   .folder = {.path = given->output, .observer = job->observer, .lock = -1},
                   .ordered_epoch = -1};
    const rt_status status = train(&run, error);
    engine_close(&run.steps);
    folder_close(&run.folder);
    json_decref(run.state.identity);
    json_decref(run.state.history);
    free(run.order);
    return status;
}
