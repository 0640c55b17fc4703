#include "decoder.h"

#include "tuner.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* A slot, and the read in it. */
typedef struct row {
    record *read;
    int32_t slot;
    int32_t prompt[LONGEST_PROMPT];
} row;

/* Passes at one depth that are posted one by one, and whose results are taken together. */
typedef struct flight {
    rt_inbox *results;
    record **reads;  /* [passes, slots] */
    int64_t *counts; /* [passes] */
    int64_t passes;
    int32_t depth;
    float keeping;
} flight;

struct decoder {
    stepper device;
    rt_work *work;
    draft guesser;
    tuner tuning;
    double offered; /* guesses, each times the probability of keeping it if it was right */

    /* Rows [0, started) are under way and [started, used) are new. The rest hold the free slots. */
    row *rows;
    int64_t started, used;

    /* A device with a queue works on one flight while the host takes the other. */
    int64_t queue;
    flight filling, earlier;
    double last_landing; /* or when an idle device was given work */
    bool was_late;
};

/* A flight has about as many rows at any depth. A deep one is short, so that a read's end is soon
 * known, and one pass is enough if that keeps the device busy for long. */
static int64_t flight_length(const decoder *batch, int32_t depth) {
    const int64_t rows = batch->device.slots * (depth + 1);
    const bool is_long =
        depth > 0 && rows >= 2 * rt_device_best_rows(batch->device.network->device);
    return batch->queue > depth && !is_long ? batch->queue / (depth + 1) : 1;
}

/* From one pass's result in the inbox to the next. */
static size_t result_stride(const decoder *batch, int32_t depth) {
    return pass_result_bytes(&batch->device.state, batch->device.slots, depth);
}

static rt_status make_flight(const decoder *batch, flight *made, rt_error *error) {
    const size_t passes = (size_t)flight_length(batch, 0);
    made->reads = calloc(passes * (size_t)batch->device.slots, sizeof(record *));
    made->counts = calloc(passes, sizeof *made->counts);
    if (made->reads == NULL || made->counts == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    size_t most = 0;
    for (int32_t depth = 0; depth <= batch->device.most_depth; depth++) {
        const size_t bytes = (size_t)flight_length(batch, depth) * result_stride(batch, depth);
        most = bytes > most ? bytes : most;
    }
    return rt_inbox_create(batch->device.network->device, most, &made->results, error);
}

static void free_flight(flight *made) {
    rt_inbox_destroy(made->results);
    free(made->reads);
    free(made->counts);
}

static rt_status allocate(decoder *batch, rt_error *error) {
    batch->rows = calloc((size_t)batch->device.slots, sizeof *batch->rows);
    if (batch->rows == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    for (int32_t i = 0; i < batch->device.slots; i++) {
        batch->rows[i].slot = i;
    }
    batch->work->batch = batch->device.slots;
    batch->tuning = tuner_make(batch->device.most_depth);
    RT_TRY(make_flight(batch, &batch->filling, error));
    return make_flight(batch, &batch->earlier, error);
}

rt_status decoder_create(const rt_network *network, const decoder_settings *settings,
                         const rt_job *job, decoder **made, rt_error *error) {
    decoder *batch = calloc(1, sizeof *batch);
    if (batch == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    batch->work = job->work;
    batch->queue = rt_device_queue_depth(network->device);
    rt_status status = stepper_make(network, settings, job->observer, &batch->device, error);
    if (status == RT_OK) {
        status = allocate(batch, error);
    }
    if (status != RT_OK) {
        decoder_destroy(batch);
        return status;
    }
    *made = batch;
    return RT_OK;
}

void decoder_destroy(decoder *batch) {
    if (batch == NULL) {
        return;
    }
    free_flight(&batch->filling);
    free_flight(&batch->earlier);
    free(batch->rows);
    stepper_free(&batch->device);
    free(batch);
}

int64_t decoder_delay(const decoder *batch) { return 2 * batch->queue; }

/* Posting passes */

bool decoder_admit(decoder *batch, record *next) {
    if (batch->used == batch->device.slots) {
        return false;
    }
    row *place = &batch->rows[batch->used++];
    fragment *read = next->data;
    place->read = next;
    read->prompt_size = conditions_prompt(&read->given, place->prompt);
    read->has_slot = true;
    return true;
}

static rt_status start_new_rows(decoder *batch, rt_error *error) {
    stepper *device = &batch->device;
    const int64_t count = batch->used - batch->started;
    for (int64_t i = 0; i < count; i++) {
        const row *fresh = &batch->rows[batch->started + i];
        device->new_slots[i] = fresh->slot;
        conditions_features(device->network, &((fragment *)fresh->read->data)->given,
                            device->features[i]);
    }
    return count > 0 ? stepper_start(device, count, error) : RT_OK;
}

/* The last base is never fed back. */
static int32_t end_of(const fragment *read) {
    return read->prompt_size + (int32_t)read->given.length - 1;
}

static feed feed_for(const row *at, int32_t depth) {
    fragment *read = at->read->data;
    feed made = {at->read->index, at->slot, read->posted++, end_of(read), {0}};
    for (int32_t i = 0; i <= depth && read->prompted < read->prompt_size; i++) {
        made.prompt[i] = at->prompt[read->prompted++];
    }
    /* No guess may stand in for the rest of the prompt. */
    made.end = read->prompted < read->prompt_size ? read->prompted : made.end;
    return made;
}

/* The draft's own rate is known from how many of the guesses on offer were right. That lags while
 * the draft learns, so what has been accepted beyond the target is taken from the guesses to come.
 */
static float keeping_for(const decoder *batch) {
    enum { PRIOR_GUESSES = 100 };
    const double target = batch->device.settings.acceptance.number;
    const double accepted = (double)batch->work->accepted;
    const double guesses = (double)batch->work->guesses;
    const double own_rate = (accepted + PRIOR_GUESSES) / (batch->offered + PRIOR_GUESSES);
    const double excess = (accepted - target * guesses) / (guesses / 2 + PRIOR_GUESSES);
    return (float)fmin((target - excess) / own_rate, 1);
}

static rt_status post_pass(decoder *batch, rt_error *error) {
    stepper *device = &batch->device;
    flight *filling = &batch->filling;
    if (filling->passes == 0) {
        const bool is_automatic = device->settings.depth.word >= 0;
        filling->depth = device->settings.never_guesses ? 0
                         : is_automatic                 ? tuner_choose(&batch->tuning)
                                                        : device->most_depth;
        filling->keeping = device->keeping = keeping_for(batch);
    }
    RT_TRY(start_new_rows(batch, error));
    const int64_t pass = filling->passes++;
    filling->counts[pass] = batch->used;
    for (int64_t i = 0; i < batch->used; i++) {
        device->feeds[i] = feed_for(&batch->rows[i], filling->depth);
        filling->reads[pass * device->slots + i] = batch->rows[i].read;
    }
    if (batch->earlier.passes == 0 && pass == 0) {
        batch->last_landing = rt_clock_seconds();
    }
    return stepper_post(device, batch->used, filling->depth, &batch->guesser, filling->results,
                        (size_t)pass * result_stride(batch, filling->depth), error);
}

/* Taking their tokens */

/* The driver reuses a record that is done, so no row or flight may still point to it. */
static void finish_if_unused(record *candidate) {
    const fragment *read = candidate->data;
    candidate->done = !read->has_slot && read->taken == read->posted;
}

/* For the rows that were kept, with each read's cache read once. */
static void count_pass(const decoder *batch, int64_t rows, int64_t keys) {
    const rt_network *network = batch->device.network;
    const double width = (double)network->width;
    const double layers = (double)network->layers;
    count_products(network, rows, batch->work);
    batch->work->cache_bytes +=
        2 * layers * width * rt_precision_bytes(network->cache_precision) * (double)keys;
}

/* Unmasked, a token may be no base. EOS and PAD end the read; any other costs it a base. `logits`
 * may be NULL. */
static void take_token(decoder *batch, fragment *read, int32_t token, const float *logits) {
    if (logits != NULL) {
        draft_learn(&batch->guesser, read->context, read->size, logits);
    }
    if (token < BASE_COUNT) {
        read->bases[read->size++] = "ACGT"[token];
        read->context = draft_context_after(read->context, token);
    }
    read->ended = token == TOKEN_EOS || token == TOKEN_PAD || read->position == end_of(read);
    batch->work->tokens++;
}

/* The rows of read `i` of a pass, up to the last that is kept or the read's end. */
static rt_status take_rows(decoder *batch, const record *owner, const pass_result *result,
                           int64_t i, flight_report *report, rt_error *error) {
    fragment *read = owner->data;
    const int64_t first = i * result->rows;
    const int32_t length = result->lengths != NULL ? result->lengths[i] : result->rows;
    const int32_t last = result->last_rows != NULL ? result->last_rows[i] : 0;
    for (int32_t step = 0; step <= last && !read->ended; step++) {
        const int32_t token = result->tokens[first + step];
        if (token < 0) {
            return RT_FAIL(error, RT_ERROR_NUMERIC,
                           "the logits of read %" PRIu64 " are not finite; check the weights",
                           owner->index);
        }
        if (++read->position >= read->prompt_size) {
            take_token(batch, read, token,
                       i < result->teachers ? result->logits + (first + step) * BASE_COUNT : NULL);
            report->guesses += step + 1 < length;
            report->accepted += step < last;
        }
    }
    return RT_OK;
}

static rt_status take_pass(decoder *batch, record *const *reads, int64_t count, const void *data,
                           flight_report *report, rt_error *error) {
    const stepper *device = &batch->device;
    const pass_result result = pass_result_at(
        &device->state, stepper_padded(device, count, report->depth), report->depth, data);
    int64_t rows = 0;
    int64_t keys = 0;
    for (int64_t i = 0; i < count; i++) {
        fragment *read = reads[i]->data;
        read->taken++;
        if (!read->ended) {
            rows -= read->position;
            RT_TRY(take_rows(batch, reads[i], &result, i, report, error));
            rows += read->position;
            keys += read->position;
            batch->work->passes++;
        }
        finish_if_unused(reads[i]);
    }
    report->reads += count;
    count_pass(batch, rows, keys);
    return RT_OK;
}

/* A speculating read fills about half of its last pass. With a queue it then idles through the rest
 * of that flight, and all of the next. */
static double waste_at(const decoder *batch, int32_t depth) {
    const double idle = batch->queue > 0 ? 1.5 * (double)flight_length(batch, depth) - 0.5 : 0;
    return depth > 0 ? (0.5 + idle) / (double)batch->device.settings.capacity : 0;
}

/* A host that hardly had to wait came late, and cannot say when the device went from one flight to
 * the next. `before` is when it began to wait. */
static void time_landing(decoder *batch, double before, flight_report *report) {
    const double now = rt_clock_seconds();
    report->seconds = now - batch->last_landing;
    const bool is_late = batch->queue > 0 && now - before < report->seconds / 16;
    report->is_timed = !is_late && !batch->was_late;
    batch->last_landing = now;
    batch->was_late = is_late;
}

static rt_status take_flight(decoder *batch, flight *landed, rt_error *error) {
    if (landed->passes == 0) {
        return RT_OK;
    }
    const void *results;
    const double before = rt_clock_seconds();
    RT_TRY(rt_inbox_wait(landed->results, &results, error));
    flight_report report = {
        .depth = landed->depth, .passes = landed->passes, .waste = waste_at(batch, landed->depth)};
    time_landing(batch, before, &report);
    landed->passes = 0;
    for (int64_t pass = 0; pass < report.passes; pass++) {
        const char *data =
            (const char *)results + (size_t)pass * result_stride(batch, report.depth);
        RT_TRY(take_pass(batch, landed->reads + pass * batch->device.slots, landed->counts[pass],
                         data, &report, error));
    }
    batch->work->guesses += (uint64_t)report.guesses;
    batch->work->accepted += (uint64_t)report.accepted;
    batch->offered += (double)landed->keeping * (double)report.guesses;
    tuner_observe(&batch->tuning, report);
    return RT_OK;
}

static void free_slots(decoder *batch) {
    int64_t kept = 0;
    for (int64_t i = 0; i < batch->used; i++) {
        const row at = batch->rows[i];
        fragment *read = at.read->data;
        /* Each pass on its way is sure of one position. */
        read->has_slot = !read->ended && read->position + read->posted - read->taken < end_of(read);
        finish_if_unused(at.read);
        /* Swapping keeps every slot in the list. */
        const int64_t place = read->has_slot ? kept++ : i;
        batch->rows[i] = batch->rows[place];
        batch->rows[place] = at;
    }
    batch->started = batch->used = kept;
}

rt_status decoder_advance(decoder *batch, rt_error *error) {
    if (batch->used > 0) {
        RT_TRY(post_pass(batch, error));
    }
    if (batch->queue == 0) {
        RT_TRY(take_flight(batch, &batch->filling, error));
    } else if (batch->filling.passes == flight_length(batch, batch->filling.depth) ||
               batch->used == 0) {
        RT_TRY(take_flight(batch, &batch->earlier, error));
        const flight empty = batch->earlier;
        batch->earlier = batch->filling;
        batch->filling = empty;
    }
    free_slots(batch);
    return RT_OK;
}
