#include "training/epochs.h"

/* After the training_task's own stages comes one of every example, which never ends. */
static stage stage_at(const training_task *model, int32_t index) {
    if (index == MOST_STAGES) {
        return (stage){0, model->examples[SET_TRAINING], INT32_MAX};
    }
    return model->stages[index].count > 0 ? model->stages[index] : (stage){0, 1, 0};
}

static int64_t steps_in(stage of, int64_t batch) { return ((int64_t)of.count - 1) / batch + 1; }

epoch epoch_at(const training_task *model, int64_t batch, int64_t step) {
    epoch found = {0};
    for (int32_t index = 0;; index++) {
        const stage own = stage_at(model, index);
        const int64_t steps = steps_in(own, batch);
        const int64_t whole = (step - found.first_step) / steps;
        const bool is_within = whole < own.epochs || index == MOST_STAGES;
        const int64_t passed = is_within ? whole : own.epochs;
        found = (epoch){found.number + passed, found.first_step + passed * steps, steps, own.first,
                        own.count};
        if (is_within) {
            return found;
        }
    }
}

double epochs_steps(const training_task *model, int64_t batch, int64_t epochs) {
    double total = 0;
    for (int32_t index = 0; index <= MOST_STAGES; index++) {
        const stage own = stage_at(model, index);
        const int64_t taken = epochs < own.epochs ? epochs : own.epochs;
        total += (double)taken * (double)steps_in(own, batch);
        epochs -= taken;
    }
    return total;
}
