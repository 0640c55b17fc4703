/* A dry run of a long job. The sample is the job's first records, since neighbours may share their
 * work, and it is scaled up by the records' costs. The costliest record sets the peak of memory, so
 * it runs too, and stands only for itself. */
#include "driver/identity.h"
#include "driver/ring.h"

/* The whole job, in the dry run's notes. So one reading of the input serves every device. */
enum { NOTE_RECORDS, NOTE_COST, NOTE_LARGEST_COST, NOTE_COSTLIEST };

static bool can_sample(const driver_task *task) { return task->rewind != NULL || task->total > 0; }

/* With fewer written than are under way, the batch's draining would count for too much. */
static bool has_sample(const driver *state, const rt_dry_run *dry) {
    return !state->end && can_sample(state->task) && state->written_cost > 0 &&
           state->written >= state->admitted - state->written && dry->has_enough(dry);
}

static void note_record(uint64_t *notes, uint64_t index, uint64_t cost) {
    notes[NOTE_RECORDS]++;
    notes[NOTE_COST] += cost;
    if (cost > notes[NOTE_LARGEST_COST]) {
        notes[NOTE_LARGEST_COST] = cost;
        notes[NOTE_COSTLIEST] = index;
    }
}

/* No more is read. A record that waits for room would take a round of its own, so it is left out,
 * unless its work is queued already. */
static rt_status drain(driver *state, record *left_out, rt_error *error) {
    if (state->read > state->admitted && state->task->admit != NULL) {
        *left_out = *ring_at(state, --state->read);
        ring_release(state, state->read);
    }
    state->admitted = state->read;
    for (state->end = true; !ring_is_drained(state);) {
        RT_TRY(ring_turn(state, error));
    }
    return RT_OK;
}

static rt_status look_over_rest(driver *state, const record *left_out, uint64_t *notes,
                                rt_error *error) {
    uint64_t seen[] = {state->written, state->written_cost, state->largest_cost, 0};
    if (left_out->data != NULL) {
        note_record(seen, left_out->index, left_out->cost);
    }
    for (;;) {
        const uint64_t index = seen[NOTE_RECORDS];
        bool end = false;
        RT_TRY(ring_read(state, index, true, &end, error));
        if (end) {
            break;
        }
        note_record(seen, index, ring_at(state, index)->cost);
        ring_release(state, index);
        RT_TRY(ring_report_passing(state, index + 1, 0, error));
    }
    memcpy(notes, seen, sizeof seen);
    return ring_conclude(state, error);
}

static rt_status run_alone(driver *state, uint64_t index, rt_error *error) {
    const driver_task *task = state->task;
    RT_TRY(task->rewind(task->context, error));
    RT_TRY(ring_pass(state, 0, index, NULL, error));
    state->written = state->admitted = state->read = index;
    RT_TRY(ring_read(state, index, false, &state->end, error));
    state->read += !state->end;
    if (!state->end && task->admit != NULL) {
        state->admitted += task->admit(task->context, ring_at(state, index));
    }
    return drain(state, &(record){0}, error);
}

static rt_status scale_up(driver *state, rt_dry_run *dry, uint64_t *records, rt_error *error) {
    const driver_task *task = state->task;
    uint64_t *notes = dry->notes;
    record left_out = {0};
    RT_TRY(drain(state, &left_out, error));
    if (task->rewind == NULL) {
        *records = task->total;
        dry->scale(dry, (double)task->total / (double)state->written);
        return RT_OK;
    }
    RT_TRY(notes[NOTE_RECORDS] == 0 ? look_over_rest(state, &left_out, notes, error) : RT_OK);
    *records = notes[NOTE_RECORDS];
    const uint64_t apart = notes[NOTE_LARGEST_COST] > state->largest_cost + state->largest_cost / 16
                               ? notes[NOTE_LARGEST_COST]
                               : 0;
    dry->scale(dry, (double)(notes[NOTE_COST] - apart) / (double)state->written_cost);
    return apart > 0 ? run_alone(state, notes[NOTE_COSTLIEST], error) : RT_OK;
}

rt_status sampling_run(driver *state, const rt_job *job, rt_error *error) {
    rt_dry_run *dry = job->dry_run;
    uint64_t *records = &job->work->records;
    if (rt_config_get(job->config, state->task->name, &driver_shard).given) {
        rt_say(job->observer, RT_WARNING, "the estimate is of the whole job, and not of a shard");
    }
    const char *fleeting = identity_fleeting_input(state->task);
    if (fleeting != NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: an estimate reads its input more than once, so give a regular file",
                       fleeting);
    }
    dry->samples_itself = true;
    dry->scale(dry, 1);
    while (!ring_is_drained(state) && !has_sample(state, dry)) {
        RT_TRY(ring_turn(state, error));
    }
    *records = state->written;
    const rt_status status =
        state->end ? ring_conclude(state, error) : scale_up(state, dry, records, error);
    dry->records = *records;
    dry->failures = state->counts->failed - state->unusable;
    return status;
}
