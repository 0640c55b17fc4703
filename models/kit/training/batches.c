/* Which examples each step takes, and the tally of their results. */
#include "layers/noise.h"
#include "training/run.h"

#include <inttypes.h>

bool trainer_holds_out(const recipe *given, uint64_t hash) {
    return noise_uniform(noise_words(0, NOISE_SPLIT, hash, hash >> 32, 0).word[0]) <
           given->validation;
}

epoch batches_epoch(const trainer *run, int64_t step) {
    return epoch_at(run->model, run->given->batch, step);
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

training_batch batches_at(trainer *run, example_set set, int64_t number, bool learns) {
    const epoch now = batches_epoch(run, run->state.step);
    const int64_t first = number * run->given->batch;
    const int64_t left =
        (int64_t)(set == SET_TRAINING ? now.count : run->model->examples[set]) - first;
    shuffle(run, &now);
    return (training_batch){
        .set = set,
        .learns = learns,
        .examples =
            run->order + (set == SET_TRAINING ? 0 : run->model->examples[SET_TRAINING]) + first,
        .count = left < run->given->batch ? left : run->given->batch,
        .seed = (uint64_t)run->state.seed,
        .step = run->state.step,
        .epoch = now.number,
        .last_epoch = now.number > 0 ? run->state.last_epoch : NULL};
}

void batches_tally(double *tally, const batch_result *result, int64_t examples) {
    for (int32_t i = 0; i < MOST_FIGURES; i++) {
        tally[i] += result->figures[i] * (double)examples;
    }
    tally[TALLY_NORM] += hypot(result->norms[0], result->norms[1]) * (double)examples;
    tally[TALLY_EXAMPLES] += (double)examples;
}

void batches_take_means(double *tally, double *means) {
    for (int32_t i = 0; i < TALLY_SIZE; i++) {
        means[i] = tally[TALLY_EXAMPLES] > 0 ? tally[i] / tally[TALLY_EXAMPLES] : 0;
    }
    memset(tally, 0, TALLY_SIZE * sizeof *tally);
}

rt_status batches_run(trainer *run, const training_batch *batch, batch_result *result,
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
