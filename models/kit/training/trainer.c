/* A run of training: which examples each step takes, validation, saving and resuming. */
#include "training/trainer.h"

#include "driver/driver.h"
#include "layers/noise.h"
#include "training/engine.h"
#include "training/metrics.h"
#include "training/parameters.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

/* Sums of each figure times its examples, then of the gradient's norm, and then the examples */
enum { TALLY_NORM = MOST_FIGURES, TALLY_EXAMPLES, TALLY_SIZE };

/* All that a run saves besides the tensors */
typedef struct progress {
    json_int_t seed, step, micro_batch;
    json_int_t best_step; /* 0 before the first validation */
    json_int_t stale;     /* checks since then */
    double best_loss;
    double since_check[TALLY_SIZE], this_epoch[TALLY_SIZE];
    double last_epoch[TALLY_SIZE]; /* means */
    json_t *identity, *history;
} progress;

typedef struct epoch {
    int64_t number, first_step, steps; /* from 0 */
    uint64_t first, count;             /* its training examples */
} epoch;

typedef struct trainer {
    const training_task *model;
    const recipe *options;
    const rt_job *job;
    training_folder folder; /* with no path in a benchmark */
    engine engine;
    progress state;
    int64_t total;
    uint64_t *order;       /* of the training examples, and then those for validation */
    int64_t ordered_epoch; /* −1 at first */
    double saved_at, logged_at;
    bool has_foretold;
} trainer;

static bool validates(const trainer *run) { return run->model->examples[SET_VALIDATION] > 0; }
static bool keeps_best(const trainer *run) { return run->options->keeps_best && validates(run); }

/* The saved state */

static json_t *pack_tally(const double *tally) {
    json_t *list = json_array();
    for (int32_t i = 0; i < TALLY_SIZE; i++) {
        if (json_array_append_new(list, json_real(tally[i])) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

/* NULL if memory ran out */
static json_t *progress_pack(const progress *state) {
    return json_pack(
        "{sI sI sI sI sI sf s[ooo] sO sO}", "seed", state->seed, "step", state->step, "micro_batch",
        state->micro_batch, "best_step", state->best_step, "stale", state->stale, "best_loss",
        state->best_loss, "tallies", pack_tally(state->since_check), pack_tally(state->this_epoch),
        pack_tally(state->last_epoch), "identity", state->identity, "history", state->history);
}

static const char *first_difference(json_t *ours, const json_t *theirs) {
    const char *key;
    json_t *value;
    json_object_foreach (ours, key, value) {
        if (!json_equal(value, json_object_get(theirs, key))) {
            return key;
        }
    }
    return NULL;
}

/* Fails unless state->identity is the same as the saved one. */
static rt_status progress_unpack(json_t *packed, const char *folder, progress *state,
                                 rt_error *error) {
    json_t *lists[3];
    json_t *identity;
    json_t *history;
    errno = 0;
    if (json_unpack(packed, "{sI sI sI sI sI sF s[ooo] so so}", "seed", &state->seed, "step",
                    &state->step, "micro_batch", &state->micro_batch, "best_step",
                    &state->best_step, "stale", &state->stale, "best_loss", &state->best_loss,
                    "tallies", &lists[0], &lists[1], &lists[2], "identity", &identity, "history",
                    &history) != 0 ||
        state->step < 0 || state->step > INT32_MAX || state->micro_batch < 1 || state->stale < 0 ||
        state->stale > INT32_MAX || json_array_extend(state->history, history) != 0) {
        return errno == ENOMEM ? RT_FAIL_MEMORY(error)
                               : RT_FAIL(error, RT_ERROR_INPUT,
                                         "%s: the state in " STATE_FILE " is damaged", folder);
    }
    double *const tallies[] = {state->since_check, state->this_epoch, state->last_epoch};
    for (size_t i = 0; i < 3 * (size_t)TALLY_SIZE; i++) {
        tallies[i / TALLY_SIZE][i % TALLY_SIZE] =
            json_number_value(json_array_get(lists[i / TALLY_SIZE], i % TALLY_SIZE));
    }
    const char *changed = first_difference(state->identity, identity);
    return changed == NULL ? RT_OK
                           : RT_FAIL(error, RT_ERROR_INPUT,
                                     "%s: cannot resume, since its run had another '%s'; to start "
                                     "anew from it, give it as --model",
                                     folder, changed);
}

rt_status saved_run_identity(const recipe *options, json_t **identity, rt_error *error) {
    const training_folder folder = {.path = options->output};
    char path[PATH_MAX];
    json_t *state = NULL;
    if (options->resumes && folder.path != NULL &&
        access(folder_path(&folder, STATE_FILE, path), F_OK) == 0) {
        RT_TRY(folder_read_state(&folder, &state, error));
    }
    *identity = json_incref(json_object_get(state, "identity"));
    json_decref(state);
    return RT_OK;
}

/* Epochs, which a curriculum makes of different sizes */

/* The task's stages are followed by an endless one that takes every example. */
static stage stage_at(const training_task *model, int32_t index) {
    if (index == MOST_STAGES) {
        return (stage){0, model->examples[SET_TRAINING], INT32_MAX};
    }
    return model->stages[index].count > 0 ? model->stages[index] : (stage){0, 1, 0};
}

static int64_t steps_in(stage of, int64_t batch) { return ((int64_t)of.count - 1) / batch + 1; }

static epoch epoch_at(const trainer *run, int64_t step) {
    epoch found = {0};
    for (int32_t index = 0;; index++) {
        const stage current = stage_at(run->model, index);
        const int64_t steps = steps_in(current, run->options->batch);
        const int64_t whole = (step - found.first_step) / steps;
        const bool is_within = whole < current.epochs || index == MOST_STAGES;
        const int64_t finished = is_within ? whole : current.epochs;
        found = (epoch){found.number + finished, found.first_step + finished * steps, steps,
                        current.first, current.count};
        if (is_within) {
            return found;
        }
    }
}

/* The result may be too large for any integer. */
static double steps_in_epochs(const training_task *model, int64_t batch, int64_t epochs) {
    double total = 0;
    for (int32_t index = 0; index <= MOST_STAGES; index++) {
        const stage current = stage_at(model, index);
        const int64_t taken = epochs < current.epochs ? epochs : current.epochs;
        total += (double)taken * (double)steps_in(current, batch);
        epochs -= taken;
    }
    return total;
}

/* Batches */

bool trainer_holds_out(const recipe *options, uint64_t hash) {
    return noise_uniform(noise_words(0, NOISE_SPLIT, hash, hash >> 32, 0).word[0]) <
           options->validation;
}

static void shuffle(trainer *run, const epoch *now) {
    for (uint64_t i = 0; run->ordered_epoch != now->number && i < now->count; i++) {
        const rt_philox_words noise =
            noise_words((uint64_t)run->state.seed, NOISE_ORDER, i, i >> 32, (uint64_t)now->number);
        const uint64_t other = noise_below(noise.word, i + 1);
        run->order[i] = run->order[other];
        run->order[other] = now->first + i;
    }
    run->ordered_epoch = now->number;
}

static training_batch batch_at(trainer *run, example_set set, int64_t number, bool learns) {
    const epoch now = epoch_at(run, run->state.step);
    const int64_t first = number * run->options->batch;
    const int64_t left =
        (int64_t)(set == SET_TRAINING ? now.count : run->model->examples[set]) - first;
    shuffle(run, &now);
    return (training_batch){
        .set = set,
        .learns = learns,
        .examples =
            run->order + (set == SET_TRAINING ? 0 : run->model->examples[SET_TRAINING]) + first,
        .count = left < run->options->batch ? left : run->options->batch,
        .seed = (uint64_t)run->state.seed,
        .step = run->state.step,
        .epoch = now.number,
        .last_epoch = now.number > 0 ? run->state.last_epoch : NULL};
}

static void add_to_tally(double *tally, const batch_result *result, int64_t examples) {
    for (int32_t i = 0; i < MOST_FIGURES; i++) {
        tally[i] += result->figures[i] * (double)examples;
    }
    tally[TALLY_NORM] += hypot(result->norms[0], result->norms[1]) * (double)examples;
    tally[TALLY_EXAMPLES] += (double)examples;
}

static void take_means(double *tally, double *means) {
    for (int32_t i = 0; i < TALLY_SIZE; i++) {
        means[i] = tally[TALLY_EXAMPLES] > 0 ? tally[i] / tally[TALLY_EXAMPLES] : 0;
    }
    memset(tally, 0, TALLY_SIZE * sizeof *tally);
}

static rt_status run_batch(trainer *run, const training_batch *batch, batch_result *result,
                           rt_error *error) {
    RT_TRY(engine_run(&run->engine, *batch, result, error));
    double sum = result->norms[0] + result->norms[1];
    for (int32_t i = 0; i < MOST_FIGURES; i++) {
        sum += result->figures[i];
    }
    if (!isfinite(sum)) {
        return RT_FAIL(error, RT_ERROR_NUMERIC,
                       "the %s is not finite after %" PRId64 " steps%s; try a lower --rate",
                       isfinite(result->figures[0]) ? "gradient" : "loss", batch->step,
                       run->folder.has_state ? ", and the last good checkpoint is kept" : "");
    }
    return RT_OK;
}

/* Between steps: validating, reporting and saving */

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
                         run->engine.figure_count, error);
}

/* The weights must have given a finite loss. */
static rt_status save_checkpoint(trainer *run, rt_error *error) {
    RT_TRY(save_state(run, error));
    if (!keeps_best(run) || run->state.best_step == 0) {
        RT_TRY(folder_save(&run->folder, run->model->trained, NULL, error));
    }
    return write_metrics(run, error);
}

/* Reports progress. If the observer says to stop, it saves and fails. */
static rt_status report_progress(trainer *run, rt_error *error) {
    const rt_observer *observer = run->job->observer;
    if (observer->progress == NULL ||
        observer->progress(observer->context, (uint64_t)run->state.step, (uint64_t)run->total,
                           "steps")) {
        return RT_OK;
    }
    RT_TRY(run->folder.path != NULL ? save_checkpoint(run, error) : RT_OK);
    rt_say(observer, RT_NOTICE, "stopped after %" PRId64 " steps; --resume goes on",
           (int64_t)run->state.step);
    return RT_FAIL(error, RT_ERROR_CANCELLED, "stopped");
}

static rt_status validate(trainer *run, double *means, rt_error *error) {
    double tally[TALLY_SIZE] = {0};
    for (int64_t number = 0;
         (uint64_t)(number * run->options->batch) < run->model->examples[SET_VALIDATION];
         number++) {
        const training_batch batch = batch_at(run, SET_VALIDATION, number, false);
        batch_result result;
        RT_TRY(run_batch(run, &batch, &result, error));
        RT_TRY(report_progress(run, error));
        add_to_tally(tally, &result, batch.count);
    }
    take_means(tally, means);
    return RT_OK;
}

static rt_status add_row(const trainer *run, const double *training, const double *validation,
                         rt_error *error) {
    const int64_t last = run->state.step - 1;
    const epoch now = epoch_at(run, last);
    const double epochs =
        (double)now.number + (double)(run->state.step - now.first_step) / (double)now.steps;
    json_t *row =
        json_pack("[I f f f]", run->state.step, epochs,
                  recipe_rate(run->options, last, run->total, now.number), training[TALLY_NORM]);
    const int32_t count = run->engine.figure_count;
    bool failed = false;
    for (int32_t i = 0; i < (validates(run) ? 2 : 1) * count; i++) {
        failed = json_array_append_new(
                     row, json_real((float)(i < count ? training : validation)[i % count])) != 0 ||
                 failed;
    }
    return json_array_append_new(run->state.history, row) != 0 || failed ? RT_FAIL_MEMORY(error)
                                                                         : RT_OK;
}

/* At most every few seconds, since a small model may be checked many times a second. */
static rt_status log_losses(trainer *run, const double *training, const double *validation,
                            rt_error *error) {
    enum { SECONDS_APART = 5 };
    if (rt_clock_seconds() - run->logged_at < SECONDS_APART && run->state.step < run->total) {
        return RT_OK;
    }
    run->logged_at = rt_clock_seconds();
    char ending[48] = "";
    if (validates(run)) {
        snprintf(ending, sizeof ending, ", validation %.4g", validation[0]);
    }
    rt_say(run->job->observer, RT_NOTE, "step %" PRId64 " of %" PRId64 ": loss %.4g%s",
           (int64_t)run->state.step, run->total, training[0], ending);
    return write_metrics(run, error);
}

static rt_status check(trainer *run, rt_error *error) {
    progress *state = &run->state;
    double training[TALLY_SIZE];
    double validation[TALLY_SIZE];
    RT_TRY(validate(run, validation, error));
    const bool is_best =
        validates(run) && (state->best_step == 0 || validation[0] < state->best_loss);
    /* The state is saved before the model, so that a kill never leaves the model ahead of it. It
     * still has the tally, so a run that resumes from it repeats this check. */
    RT_TRY(is_best && keeps_best(run) ? save_state(run, error) : RT_OK);
    take_means(state->since_check, training);
    RT_TRY(add_row(run, training, validation, error));
    state->stale += validates(run);
    if (is_best) {
        state->best_step = state->step;
        state->best_loss = validation[0];
        state->stale = 0;
        RT_TRY(keeps_best(run) ? folder_save(&run->folder, run->model->trained, NULL, error)
                               : RT_OK);
    }
    return log_losses(run, training, validation, error);
}

/* In a run of this many steps, with the one at its end */
static int64_t checks_before(const trainer *run, int64_t steps) {
    const int64_t every = run->options->check_every;
    return 1 + (every > 0 ? (steps - 1) / every : epoch_at(run, steps - 1).number);
}

/* Those that run with no gradient, in these checks and at the end */
static double measured_examples(const trainer *run, int64_t checks) {
    return (double)checks * (double)run->model->examples[SET_VALIDATION] +
           run->model->closing_examples;
}

/* In a dry run, estimates all of a run's validation from a sample of it. */
static rt_status estimate_validation(trainer *run, rt_error *error) {
    rt_dry_run *dry = run->job->dry_run;
    const uint64_t examples = run->model->examples[SET_VALIDATION];
    training_batch batch = batch_at(run, SET_VALIDATION, 0, false);
    batch_result result;
    dry->scale(dry, 1);
    /* Compiling happens only once. */
    RT_TRY(run_batch(run, &batch, &result, error));
    dry->scale(dry, 0);
    uint64_t done = 0;
    for (int64_t number = 0; done < examples && !dry->has_enough(dry); number++) {
        batch = batch_at(run, SET_VALIDATION, number, false);
        RT_TRY(run_batch(run, &batch, &result, error));
        done += (uint64_t)batch.count;
    }
    dry->scale(dry, measured_examples(run, checks_before(run, run->total)) / (double)done);
    return RT_OK;
}

static bool is_check_due(const trainer *run) {
    const int64_t step = run->state.step;
    const int64_t every = run->options->check_every;
    const bool is_time = every > 0 ? step % every == 0 : step == epoch_at(run, step).first_step;
    return run->folder.path != NULL && run->state.since_check[TALLY_EXAMPLES] > 0 &&
           (is_time || step >= run->total);
}

static bool has_lost_patience(const trainer *run) {
    return run->options->patience > 0 && run->state.stale >= run->options->patience;
}

/* Steps */

/* A checkpoint comes between the gradient and the update, when the weights are known to be good. */
static rt_status take_step(trainer *run, rt_error *error) {
    progress *state = &run->state;
    const epoch now = epoch_at(run, state->step);
    const training_batch batch = batch_at(run, SET_TRAINING, state->step - now.first_step, true);
    batch_result result;
    RT_TRY(run_batch(run, &batch, &result, error));
    RT_TRY(report_progress(run, error));
    if (run->folder.path != NULL &&
        rt_clock_seconds() - run->saved_at >= run->options->save_every) {
        RT_TRY(save_checkpoint(run, error));
    }
    RT_TRY(engine_update(&run->engine, &result, state->step,
                         recipe_rate(run->options, state->step, run->total, batch.epoch), error));
    add_to_tally(state->since_check, &result, batch.count);
    add_to_tally(state->this_epoch, &result, batch.count);
    if (++state->step == now.first_step + now.steps) {
        take_means(state->this_epoch, state->last_epoch);
    }
    return RT_OK;
}

/* Once a few steps have been timed, tells how long the rest of a long run will take. */
static void foretell(trainer *run, int64_t steps, double seconds) {
    enum { FEWEST_STEPS = 3, FEWEST_SECONDS = 2, MINUTE = 60, HOUR = 3600, DAY = 24 * HOUR };
    const training_task *model = run->model;
    if (run->has_foretold || run->folder.path == NULL || seconds < FEWEST_SECONDS ||
        (steps < FEWEST_STEPS && seconds < MINUTE)) {
        return;
    }
    run->has_foretold = true;
    const int64_t checks = checks_before(run, run->total) - checks_before(run, run->state.step) + 1;
    const double measured = measured_examples(run, checks);
    const double batch = fmin((double)run->options->batch, (double)model->examples[SET_TRAINING]);
    const double share = model->forward_share > 0 ? model->forward_share : 1.0 / 3;
    const double left = seconds / (double)steps *
                        ((double)(run->total - run->state.step) + share * measured / batch);
    const double unit = left >= 2 * DAY ? DAY : left >= 2 * HOUR ? HOUR : MINUTE;
    char room[RT_SIZE_TEXT];
    if (left >= 2 * MINUTE) {
        rt_say(run->job->observer, left >= HOUR ? RT_NOTICE : RT_NOTE,
               "the job fits the device with %s to spare, and will take about %.0f %s",
               rt_size_text(rt_device_room(model->device), room), left / unit,
               unit == DAY    ? "days"
               : unit == HOUR ? "hours"
                              : "minutes");
    }
}

static rt_status take_steps(trainer *run, rt_error *error) {
    enum { UNTIMED_STEPS = 2 };
    const int64_t untimed =
        run->job->benchmark && run->total > UNTIMED_STEPS ? UNTIMED_STEPS : run->state.step;
    rt_work *work = run->job->work;
    work->batch = run->options->batch;
    double start = rt_clock_seconds();
    double stepping = 0; /* seconds, without the first step, which also compiles */
    for (int64_t taken = 0;; taken++) {
        RT_TRY(is_check_due(run) ? check(run, error) : RT_OK);
        if (run->state.step >= run->total || has_lost_patience(run)) {
            break;
        }
        if (run->state.step == untimed) {
            start = rt_clock_seconds();
            run->engine.flops = 0;
            benchmark_starts(run->job);
        }
        const double began = rt_clock_seconds();
        RT_TRY(take_step(run, error));
        stepping += taken > 0 ? rt_clock_seconds() - began : 0;
        foretell(run, taken, stepping);
    }
    /* The last update may still be running on the device. */
    float any;
    RT_TRY(rt_store_read(run->model->trained->store, parameter_at(run->model->trained, 0)->value, 0,
                         &any, sizeof any, error));
    work->seconds = rt_clock_seconds() - start;
    work->unit = "steps";
    work->records = (uint64_t)(run->state.step - untimed);
    work_add_figure(work, "latency_seconds", work->seconds / (double)work->records);
    work->flops = run->engine.flops;
    /* Each step writes the gradient, reads it and three more tensors, and writes those. */
    work->cache_bytes =
        2 * (double)rt_store_bytes(run->model->trained->store) * (double)work->records;
    return RT_OK;
}

static rt_status finish_run(trainer *run, rt_error *error) {
    const rt_observer *observer = run->job->observer;
    const training_batch batch = batch_at(run, SET_TRAINING, 0, false);
    batch_result result;
    RT_TRY(run_batch(run, &batch, &result, error));
    RT_TRY(save_checkpoint(run, error));
    if (run->state.step < run->total) {
        rt_say(observer, RT_NOTE,
               "stopping early: the validation loss has not fallen since step %" PRId64,
               (int64_t)run->state.best_step);
    }
    char path[PATH_MAX];
    RT_TRY(keeps_best(run)
               ? parameters_load(run->model->trained,
                                 folder_path(&run->folder, folder_weights_file(&run->folder), path),
                                 false, error)
               : RT_OK);
    engine_release_scratch(&run->engine);
    if (run->model->publish != NULL) {
        RT_TRY(run->model->publish(run->model->context, &run->folder, error));
    }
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
    const bool has_fixed_end =
        run->options->schedule == SCHEDULE_COSINE || run->options->schedule == SCHEDULE_WSD;
    const bool is_whole =
        identity != NULL &&
        recipe_record(run->job, (const rt_option *const[]){RECIPE_FIXED_KEYS(RECIPE_LIST) NULL},
                      identity) &&
        json_object_set_new(identity, "steps", json_integer(has_fixed_end ? run->total : 0)) == 0 &&
        json_object_update(identity, run->model->identity) == 0;
    run->state.history = json_array();
    return is_whole && run->state.history != NULL ? RT_OK : RT_FAIL_MEMORY(error);
}

static rt_status find_state(trainer *run, rt_error *error) {
    RT_TRY(identify(run, error));
    RT_TRY(run->folder.path != NULL ? folder_open(&run->folder, run->options->resumes, error)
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
    const recipe *options = run->options;
    const uint64_t *examples = model->examples;
    if (examples[SET_TRAINING] == 0 || (options->patience > 0 && !validates(run))) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: --validation leaves nothing %s", options->data,
                       examples[SET_TRAINING] == 0 ? "to train on" : "for --patience to go by");
    }
    const double total = options->steps > 0 ? (double)options->steps
                         : run->job->benchmark
                             ? 10
                             : steps_in_epochs(model, options->batch, options->epochs);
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
    RT_TRY(model->set_up != NULL ? model->set_up(model->context, error) : RT_OK);
    RT_TRY(engine_open(&run->engine, model, options, run->state.micro_batch, error));
    if (run->engine.was_refused) {
        rt_say(run->job->observer, RT_NOTE,
               "the device refused memory that it had called free, so training takes less");
    }
    if (run->state.micro_batch > 0 && run->state.micro_batch != run->engine.micro_batch) {
        rt_say(run->job->observer, RT_WARNING,
               "the run had micro-batches of %" PRId64
               ", so it will not round as an unbroken one would",
               (int64_t)run->state.micro_batch);
    }
    run->state.micro_batch = run->engine.micro_batch;
    RT_TRY(run->job->dry_run == NULL ? fill_weights(run, error) : RT_OK);
    char size[RT_SIZE_TEXT];
    rt_say(run->job->observer, RT_NOTE,
           "%" PRIu64 " examples and %" PRIu64 " for validation; micro-batches of %" PRId64
           "%s take up to %s",
           examples[SET_TRAINING], examples[SET_VALIDATION], run->engine.micro_batch,
           run->engine.recomputes ? ", with recomputation," : "",
           rt_size_text(run->engine.bytes, size));
    if (run->folder.path != NULL && model->config != NULL) {
        RT_TRY(folder_write_config(&run->folder, model->config(model->context), error));
    }
    if (run->folder.path != NULL && model->describe != NULL) {
        RT_TRY(model->describe(model->context, &run->folder, error));
    }
    run->saved_at = run->logged_at = rt_clock_seconds();
    const bool estimates = run->job->dry_run != NULL && !run->job->benchmark && validates(run);
    RT_TRY(estimates ? estimate_validation(run, error) : RT_OK);
    RT_TRY(take_steps(run, error));
    return run->folder.path != NULL ? finish_run(run, error) : RT_OK;
}

rt_status trainer_run(const training_task *model, const recipe *options, const rt_job *job,
                      rt_error *error) {
    trainer run = {.model = model,
                   .options = options,
                   .job = job,
                   .folder = {.path = options->output,
                              .observer = job->observer,
                              .lock = -1,
                              .weights_file = model->weights_file},
                   .ordered_epoch = -1};
    const rt_status status = train(&run, error);
    engine_close(&run.engine);
    folder_close(&run.folder);
    json_decref(run.state.identity);
    json_decref(run.state.history);
    free(run.order);
    return status;
}
