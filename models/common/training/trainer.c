#include "training/trainer.h"

#include "layers/noise.h"
#include "training/engine.h"
#include "training/metrics.h"
#include "training/parameters.h"
#include "training/progress.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct trainer {
    const course *model;
    const recipe *given;
    const rt_job *job;
    training_folder folder; /* with no path in a benchmark */
    engine steps;
    progress state;
    int64_t epoch_steps, total;
    uint64_t *order;       /* of the training examples, and then those for validation */
    int64_t ordered_epoch; /* −1 at first */
    double saved_at, told_at;
} trainer;

bool trainer_holds_out(const recipe *given, uint64_t hash) {
    return noise_uniform(noise_words(0, NOISE_SPLIT, hash, hash >> 32, 0).word[0]) <
           given->validation;
}

static bool validates(const trainer *run) { return run->model->examples[SET_VALIDATION] > 0; }
static bool keeps_best(const trainer *run) { return run->given->keeps_best && validates(run); }

/* Batches */

static void shuffle(trainer *run, int64_t epoch) {
    for (uint64_t i = 0; run->ordered_epoch != epoch && i < run->model->examples[SET_TRAINING];
         i++) {
        const rt_philox_words noise =
            noise_words((uint64_t)run->state.seed, NOISE_ORDER, i, i >> 32, (uint64_t)epoch);
        const uint64_t other = noise_below(noise.word, i + 1);
        run->order[i] = run->order[other];
        run->order[other] = i;
    }
    run->ordered_epoch = epoch;
}

static training_batch batch_at(trainer *run, example_set set, int64_t number, bool learns) {
    const int64_t epoch = run->state.step / run->epoch_steps;
    const int64_t first = number * run->given->batch;
    const int64_t left = (int64_t)run->model->examples[set] - first;
    shuffle(run, epoch);
    return (training_batch){
        .set = set,
        .learns = learns,
        .examples =
            run->order + (set == SET_TRAINING ? 0 : run->model->examples[SET_TRAINING]) + first,
        .count = left < run->given->batch ? left : run->given->batch,
        .seed = (uint64_t)run->state.seed,
        .step = run->state.step,
        .epoch = epoch,
        .last_epoch = epoch > 0 ? run->state.last_epoch : NULL};
}

static void add_to(double *tally, const batch_result *result, int64_t examples) {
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
    RT_TRY(engine_run(&run->steps, *batch, result, error));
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

/* Saving. The weights must have given a finite loss. */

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

static rt_status save(trainer *run, rt_error *error) {
    RT_TRY(save_state(run, error));
    if (!keeps_best(run) || run->state.best_step == 0) {
        RT_TRY(folder_save(&run->folder, run->model->trained, NULL, error));
    }
    return write_metrics(run, error);
}

/* Checks */

static bool goes_on(const trainer *run) {
    const rt_observer *observer = run->job->observer;
    return observer->progress == NULL ||
           observer->progress(observer->context, (uint64_t)run->state.step, (uint64_t)run->total,
                              "steps");
}

static rt_status stop(trainer *run, rt_error *error) {
    RT_TRY(run->folder.path != NULL ? save(run, error) : RT_OK);
    rt_say(run->job->observer, RT_NOTICE, "stopped after %" PRId64 " steps; --resume goes on",
           (int64_t)run->state.step);
    return RT_FAIL(error, RT_ERROR_CANCELLED, "stopped");
}

static rt_status validate(trainer *run, double *means, rt_error *error) {
    double tally[TALLY_SIZE] = {0};
    for (int64_t number = 0;
         (uint64_t)(number * run->given->batch) < run->model->examples[SET_VALIDATION]; number++) {
        const training_batch batch = batch_at(run, SET_VALIDATION, number, false);
        batch_result result;
        RT_TRY(run_batch(run, &batch, &result, error));
        RT_TRY(goes_on(run) ? RT_OK : stop(run, error));
        add_to(tally, &result, batch.count);
    }
    take_means(tally, means);
    return RT_OK;
}

static rt_status add_row(const trainer *run, const double *training, const double *validation,
                         rt_error *error) {
    const int64_t last = run->state.step - 1;
    json_t *row = json_pack(
        "[I f f f]", run->state.step, (double)run->state.step / (double)run->epoch_steps,
        recipe_rate(run->given, last, run->total, last / run->epoch_steps), training[TALLY_NORM]);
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

/* A state that is saved before the tally is taken will do the check again. */
static rt_status check(trainer *run, rt_error *error) {
    progress *state = &run->state;
    double training[TALLY_SIZE];
    double validation[TALLY_SIZE];
    RT_TRY(validate(run, validation, error));
    const bool is_best =
        validates(run) && (state->best_step == 0 || validation[0] < state->best_loss);
    /* The state goes first, so that a kill never leaves a model that the state has not reached. */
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
    return tell(run, training, validation, error);
}

static bool is_check_due(const trainer *run) {
    const int64_t every = run->given->check_every > 0 ? run->given->check_every : run->epoch_steps;
    return run->folder.path != NULL && run->state.since_check[TALLY_EXAMPLES] > 0 &&
           (run->state.step % every == 0 || run->state.step >= run->total);
}

static bool has_lost_patience(const trainer *run) {
    return run->given->patience > 0 && run->state.stale >= run->given->patience;
}

/* Steps */

/* A checkpoint comes between the gradient and the update, when the weights are known to be good. */
static rt_status take_step(trainer *run, rt_error *error) {
    progress *state = &run->state;
    const training_batch batch = batch_at(run, SET_TRAINING, state->step % run->epoch_steps, true);
    batch_result result;
    RT_TRY(run_batch(run, &batch, &result, error));
    RT_TRY(goes_on(run) ? RT_OK : stop(run, error));
    if (run->folder.path != NULL && rt_clock_seconds() - run->saved_at >= run->given->save_every) {
        RT_TRY(save(run, error));
    }
    RT_TRY(engine_update(&run->steps, &result, state->step,
                         recipe_rate(run->given, state->step, run->total, batch.epoch), error));
    add_to(state->since_check, &result, batch.count);
    add_to(state->this_epoch, &result, batch.count);
    if (++state->step % run->epoch_steps == 0) {
        take_means(state->this_epoch, state->last_epoch);
    }
    return RT_OK;
}

static rt_status take_steps(trainer *run, rt_error *error) {
    enum { UNTIMED_STEPS = 2 };
    const int64_t untimed =
        run->job->benchmark && run->total > UNTIMED_STEPS ? UNTIMED_STEPS : run->state.step;
    rt_work *work = run->job->work;
    double start = rt_clock_seconds();
    for (;;) {
        RT_TRY(is_check_due(run) ? check(run, error) : RT_OK);
        if (run->state.step >= run->total || has_lost_patience(run)) {
            break;
        }
        if (run->state.step == untimed) {
            start = rt_clock_seconds();
            run->steps.flops = 0;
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
    work->batch = run->given->batch;
    work->flops = run->steps.flops;
    /* Each step writes the gradient, reads it and three more tensors, and writes those. */
    work->cache_bytes =
        2 * (double)rt_store_bytes(run->model->trained->store) * (double)work->records;
    return RT_OK;
}

static rt_status conclude(trainer *run, rt_error *error) {
    const rt_observer *observer = run->job->observer;
    const training_batch batch = batch_at(run, SET_TRAINING, 0, false);
    batch_result result;
    RT_TRY(run_batch(run, &batch, &result, error));
    RT_TRY(save(run, error));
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
    const course *model = run->model;
    char path[PATH_MAX];
    if (run->folder.has_state) {
        rt_say(run->job->observer, RT_NOTE, "going on after step %" PRId64,
               (int64_t)run->state.step);
        return parameters_load(model->trained, folder_path(&run->folder, STATE_FILE, path), true,
                               error);
    }
    return model->start != NULL
               ? parameters_load(model->trained, model->start, false, error)
               : parameters_start(model->trained, (uint64_t)run->state.seed, error);
}

static rt_status train(trainer *run, rt_error *error) {
    const course *model = run->model;
    const recipe *given = run->given;
    const uint64_t *examples = model->examples;
    if (examples[SET_TRAINING] == 0 || (given->patience > 0 && !validates(run))) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: --validation leaves nothing %s", given->data,
                       examples[SET_TRAINING] == 0 ? "to train on" : "for --patience to go by");
    }
    run->epoch_steps = ((int64_t)examples[SET_TRAINING] - 1) / given->batch + 1;
    const double total = given->steps > 0      ? (double)given->steps
                         : run->job->benchmark ? 10
                                               : (double)given->epochs * (double)run->epoch_steps;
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
    run->state.micro_batch = run->steps.micro_batch;
    RT_TRY(fill_weights(run, error));
    char size[RT_SIZE_TEXT];
    rt_say(run->job->observer, RT_NOTE,
           "%" PRIu64 " examples and %" PRIu64 " for validation; passes of %" PRId64
           "%s take up to %s",
           examples[SET_TRAINING], examples[SET_VALIDATION], run->steps.micro_batch,
           run->steps.recomputes ? ", with recomputation," : "",
           rt_size_text(run->steps.bytes, size));
    RT_TRY(run->folder.path != NULL ? model->describe(model->context, &run->folder, error) : RT_OK);
    run->saved_at = run->told_at = rt_clock_seconds();
    RT_TRY(take_steps(run, error));
    return run->folder.path != NULL ? conclude(run, error) : RT_OK;
}

rt_status trainer_run(const course *model, const recipe *given, const rt_job *job,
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
