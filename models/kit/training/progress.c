#include "training/progress.h"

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

json_t *progress_pack(const progress *state) {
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

rt_status progress_unpack(json_t *packed, const char *folder, progress *state, rt_error *error) {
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
