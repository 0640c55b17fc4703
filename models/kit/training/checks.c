/* What happens between steps: validating, reporting and saving. */
#include "training/metrics.h"
#include "training/run.h"

#include <inttypes.h>

static rt_status save_state(trainer *run, rt_error *error) {
    json_t *packed = progress_pack(&run->state);
    const rt_status status = packed == NULL
                                 ? RT_FAIL_MEMORY(error)
                                 : folder_save(&run->folder, run->model->trained, packed, error);
    json_decref(packed);
    run->folder.has_state = run->folder.has_state || status == RT_OK;
    run->saved_at = rt_clock_seconds();
    return status;
}

static rt_status write_metrics(const trainer *run, rt_error *error) {
    return metrics_write(&run->folder, run->state.history, run->model->figures,
                         run->steps.figure_count, error);
}

rt_status checks_save(trainer *run, rt_error *error) {
    RT_TRY(save_state(run, error));
    if (!keeps_best(run) || run->state.best_step == 0) {
        RT_TRY(folder_save(&run->folder, run->model->trained, NULL, error));
    }
    return write_metrics(run, error);
}

rt_status checks_go_on(trainer *run, rt_error *error) {
    const rt_observer *observer = run->job->observer;
    if (observer->progress == NULL ||
        observer->progress(observer->context, (uint64_t)run->state.step, (uint64_t)run->total,
                           "steps")) {
        return RT_OK;
    }
    RT_TRY(run->folder.path != NULL ? checks_save(run, error) : RT_OK);
    rt_say(observer, RT_NOTICE, "stopped after %" PRId64 " steps; --resume goes on",
           (int64_t)run->state.step);
    return RT_FAIL(error, RT_ERROR_CANCELLED, "stopped");
}

static rt_status validate(trainer *run, double *means, rt_error *error) {
    double tally[TALLY_SIZE] = {0};
    for (int64_t number = 0;
         (uint64_t)(number * run->given->batch) < run->model->examples[SET_VALIDATION]; number++) {
        const training_batch batch = batches_at(run, SET_VALIDATION, number, false);
        batch_result result;
        RT_TRY(batches_run(run, &batch, &result, error));
        RT_TRY(checks_go_on(run, error));
        batches_tally(tally, &result, batch.count);
    }
    batches_take_means(tally, means);
    return RT_OK;
}

static rt_status add_row(const trainer *run, const double *training, const double *validation,
                         rt_error *error) {
    const int64_t last = run->state.step - 1;
    const epoch now = batches_epoch(run, last);
    const double epochs =
        (double)now.number + (double)(run->state.step - now.first_step) / (double)now.steps;
    json_t *row =
        json_pack("[I f f f]", run->state.step, epochs,
                  recipe_rate(run->given, last, run->total, now.number), training[TALLY_NORM]);
    const int32_t count = run->steps.figure_count;
    bool failed = false;
    for (int32_t i = 0; i < (validates(run) ? 2 : 1) * count; i++) {
        failed = json_array_append_new(
                     row, json_real((float)(i < count ? training : validation)[i % count])) != 0 ||
                 failed;
    }
    return json_array_append_new(run->state.history, row) != 0 || failed ? RT_FAIL_MEMORY(error)
                                                                         : RT_OK;
}

/* What is told and written is spaced out, since a small model may be checked many times a second.
 */
static rt_status tell(trainer *run, const double *training, const double *validation,
                      rt_error *error) {
    enum { SECONDS_APART = 5 };
    if (rt_clock_seconds() - run->told_at < SECONDS_APART && run->state.step < run->total) {
        return RT_OK;
    }
    run->told_at = rt_clock_seconds();
    char ending[48] = "";
    if (validates(run)) {
        snprintf(ending, sizeof ending, ", validation %.4g", validation[0]);
    }
    rt_say(run->job->observer, RT_NOTE, "step %" PRId64 " of %" PRId64 ": loss %.4g%s",
           (int64_t)run->state.step, run->total, training[0], ending);
    return write_metrics(run, error);
}

rt_status checks_run(trainer *run, rt_error *error) {
    progress *state = &run->state;
    double training[TALLY_SIZE];
    double validation[TALLY_SIZE];
    RT_TRY(validate(run, validation, error));
    const bool is_best =
        validates(run) && (state->best_step == 0 || validation[0] < state->best_loss);
    /* The state goes first, so that a kill never leaves a model that the state has not reached. */
    RT_TRY(is_best && keeps_best(run) ? save_state(run, error) : RT_OK);
    batches_take_means(state->since_check, training);
    RT_TRY(add_row(run, training, validation, error));
    state->stale += validates(run);
    if (is_best) {
        state->best_step = state->step;
        state->best_loss = validation[0];
        state->stale = 0;
        RT_TRY(keeps_best(run) ? folder_save(&run->folder, run->model->trained, NULL, error)
                               : RT_OK);
    }
    return tell(run, training, validation, error);
}

rt_status checks_rehearse(trainer *run, rt_error *error) {
    rt_dry_run *dry = run->job->dry_run;
    const int64_t every = run->given->check_every;
    const int64_t checks =
        1 + (every > 0 ? (run->total - 1) / every : batches_epoch(run, run->total - 1).number);
    const uint64_t examples = run->model->examples[SET_VALIDATION];
    training_batch batch = batches_at(run, SET_VALIDATION, 0, false);
    batch_result result;
    dry->scale(dry, 1);
    /* Compiling happens only once. */
    RT_TRY(batches_run(run, &batch, &result, error));
    dry->scale(dry, 0);
    uint64_t done = 0;
    for (int64_t number = 0; done < examples && !dry->has_enough(dry); number++) {
        batch = batches_at(run, SET_VALIDATION, number, false);
        RT_TRY(batches_run(run, &batch, &result, error));
        done += (uint64_t)batch.count;
    }
    dry->scale(dry, (double)checks * (double)examples / (double)done);
    return RT_OK;
}

bool checks_are_due(const trainer *run) {
    const int64_t step = run->state.step;
    const int64_t every = run->given->check_every;
    const bool is_time =
        every > 0 ? step % every == 0 : step == batches_epoch(run, step).first_step;
    return run->folder.path != NULL && run->state.since_check[TALLY_EXAMPLES] > 0 &&
           (is_time || step >= run->total);
}

bool checks_lost_patience(const trainer *run) {
    return run->given->patience > 0 && run->state.stale >= run->given->patience;
}
