/* Finishes an output that lacks records, which did not fit in memory. Only those are computed, and
 * the text between them is copied from the earlier run's. */
#include "driver/paths.h"
#include "driver/ring.h"

#include <zlib.h>

static rt_status copy_until(driver *state, gzFile from, uint64_t offset, rt_error *error) {
    char piece[1 << 16];
    for (uint64_t at; (at = (uint64_t)gztell(from)) < offset;) {
        const int size = gzread(
            from, piece, (unsigned)(offset - at < sizeof piece ? offset - at : sizeof piece));
        if (size == 0 && offset == UINT64_MAX) {
            break;
        }
        if (size <= 0) {
            return fail_path(state->files.earlier_text, "read", error);
        }
        buffer_add(&state->texts[0], piece, (size_t)size);
        RT_TRY(outputs_write(&state->files, state->texts, error));
        RT_TRY(ring_report_passing(state, 0, 0, error));
    }
    return RT_OK;
}

static rt_status compute_one(driver *state, uint64_t index, rt_error *error) {
    RT_TRY(ring_pass(state, state->read, index, NULL, error));
    state->start += index - state->read;
    state->written = state->admitted = state->read = index;
    state->stop = index + 1;
    for (state->end = false; !ring_is_drained(state);) {
        RT_TRY(ring_turn(state, error));
    }
    return RT_OK;
}

static rt_status copy_and_compute(driver *state, gzFile from, rt_error *error) {
    const json_t *missing = state->files.to_refill;
    for (size_t i = 0; i < json_array_size(missing); i++) {
        const missing_record next = missing_at(missing, i);
        RT_TRY(copy_until(state, from, next.offset, error));
        RT_TRY(compute_one(state, next.index, error));
    }
    return copy_until(state, from, UINT64_MAX, error);
}

rt_status refill_run(driver *state, rt_work *work, rt_error *error) {
    const double began = rt_clock_seconds();
    gzFile from = gzopen(state->files.earlier_text, "rbe");
    if (from == NULL) {
        return fail_path(state->files.earlier_text, "open", error);
    }
    const rt_status status = copy_and_compute(state, from, error);
    gzclose(from);
    work->seconds = rt_clock_seconds() - began;
    return status == RT_OK ? outputs_seal(&state->files, error) : status;
}
