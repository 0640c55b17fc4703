#include "decoder.h"

#include "tuner.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* The device's side: as many slots as fit, and their programs. It must stay at one address.
 */
typedef struct decode_state {
    const rt_network *network;
    decoder_settings settings;
    int64_t slots;
    int32_t most_depth;
    int32_t depth_limit; /* what memory allows `auto` */
    slot_state kept;
    rt_program *start, *step;

    int32_t *new_slots;
    float (*features)[FEATURE_COUNT];
    step_input *inputs;
    float keep_probability; /* of a right guess, under --acceptance */
} decode_state;

/* Choosing the batch size */

/* The greatest depth that `auto` may try. Rows far past the device's best number gain nothing, and
 * each takes scratch memory.
 */
static int32_t deepest_for(const decode_state *device, int64_t slots) {
    enum { MOST_ROUNDS = 8, ALWAYS_TRIED = 3 };
    const int64_t useful = MOST_ROUNDS * rt_device_best_rows(device->network->device) / slots - 1;
    const int64_t depth = useful > ALWAYS_TRIED ? useful : ALWAYS_TRIED;
    return tuner_deepest(depth < device->depth_limit ? depth : device->depth_limit);
}

/* A dry run, which leaves the state declared for that many slots. */
static rt_status measure(decode_state *device, int64_t slots, uint64_t *bytes, rt_error *error) {
    const rt_setting *depth = &device->settings.depth;
    device->slots = slots;
    device->most_depth = depth->word < 0 ? (int32_t)depth->integer : deepest_for(device, slots);
    state_free(&device->kept.sequences);
    RT_TRY(slots_declare(device->network, slots, device->settings.capacity, device->most_depth > 0,
                         &device->kept, error));
    uint64_t scratch[2];
    RT_TRY(rt_program_measure(device->start, RT_SHAPE(slots), &scratch[0], error));
    RT_TRY(
        rt_program_measure(device->step, RT_SHAPE(slots, device->most_depth), &scratch[1], error));
    *bytes = rt_store_bytes(device->kept.sequences.store) + scratch[0] + scratch[1];
    return RT_OK;
}

/* The most slots up to `wanted` that fit in `room`, or 0. */
static rt_status most_that_fit(decode_state *device, int64_t wanted, uint64_t room, int64_t *fits,
                               rt_error *error) {
    *fits = 0;
    int64_t too_many = wanted + 1;
    for (int64_t slots = wanted; *fits + 1 < too_many; slots = (*fits + too_many) / 2) {
        uint64_t bytes;
        RT_TRY(measure(device, slots, &bytes, error));
        *(bytes <= room ? fits : &too_many) = slots;
    }
    return RT_OK;
}

static rt_status choose_slots(decode_state *device, uint64_t room, uint64_t *bytes,
                              rt_error *error) {
    const rt_setting *asked = &device->settings.batch;
    const bool is_automatic = asked->word >= 0;
    const uint64_t reads = device->settings.reads > 0 ? device->settings.reads : 1;
    int64_t wanted = is_automatic ? rt_device_best_rows(device->network->device) : asked->integer;
    wanted = (uint64_t)wanted < reads ? wanted : (int64_t)reads;
    int64_t fits;
    RT_TRY(most_that_fit(device, wanted, room, &fits, error));
    if (fits > 0 && (fits == wanted || is_automatic)) {
        /* Rounds of equal size, so that the last is not nearly empty. */
        const uint64_t rounds = (reads - 1) / (uint64_t)fits + 1;
        return measure(device, is_automatic ? (int64_t)((reads - 1) / rounds + 1) : fits, bytes,
                       error);
    }
    char texts[2][RT_SIZE_TEXT];
    RT_TRY(measure(device, fits > 0 ? wanted : 1, bytes, error));
    rt_size_text(*bytes, texts[0]);
    rt_size_text(room, texts[1]);
    if (fits == 0) {
        return RT_FAIL(error, RT_ERROR_MEMORY, "even one read needs %s of memory, but %s is free",
                       texts[0], texts[1]);
    }
    return RT_FAIL(error, RT_ERROR_MEMORY,
                   "%s: a batch of %" PRId64 " needs %s of memory, but %s is free; use %" PRId64
                   " or less, or auto",
                   asked->origin, wanted, texts[0], texts[1], fits);
}

static void release_device(decode_state *device) {
    rt_program_destroy(device->start);
    rt_program_destroy(device->step);
    device->start = device->step = NULL;
    state_free(&device->kept.sequences);
}

static rt_status allocate_device(decode_state *device, rt_error *error) {
    RT_TRY(rt_store_commit(device->kept.sequences.store, error));
    RT_TRY(rt_program_prepare(device->start, RT_SHAPE(device->slots), error));
    return rt_program_prepare(device->step, RT_SHAPE(device->slots, device->most_depth), error);
}

/* Memory that was free may be refused all the same, as when another job shares the device. A batch
 * that cannot shrink gives up depth instead, if that was left to rt. */
static rt_status fit_device(decode_state *device, const rt_observer *observer, rt_error *error) {
    rt_device *backend = device->network->device;
    for (uint64_t room = rt_device_room(backend);; release_device(device)) {
        uint64_t bytes = 0;
        RT_TRY(rt_program_create(backend, build_admission, &device->kept, &device->start, error));
        RT_TRY(rt_program_create(backend, build_step, &device->kept, &device->step, error));
        rt_status status = choose_slots(device, room, &bytes, error);
        status = status == RT_OK ? allocate_device(device, error) : status;
        if (status == RT_OK && device->depth_limit < MOST_DEPTH) {
            rt_say(observer, RT_NOTE, "memory limits speculation to depth %d", device->most_depth);
        }
        if (status != RT_ERROR_MEMORY) {
            return status;
        }
        if (device->settings.batch.word >= 0 && device->slots > 1) {
            rt_say(observer, RT_NOTE, "%s; trying a batch smaller than %" PRId64, error->message,
                   device->slots);
            room = bytes / 4 * 3;
        } else if (device->settings.depth.word >= 0 && device->most_depth > 0) {
            device->depth_limit = device->most_depth / 2;
        } else {
            return status;
        }
    }
}

/* Chooses the number of slots and the most depth, and allocates everything. Free it even if this
 * fails. */
static rt_status decode_state_make(const rt_network *network, const decoder_settings *settings,
                                   const rt_observer *observer, decode_state *device,
                                   rt_error *error) {
    *device = (decode_state){.network = network,
                             .settings = *settings,
                             .depth_limit = MOST_DEPTH,
                             .kept = {.allow_short = settings->allow_short,
                                      .takes_any_prompt = settings->has_prompts,
                                      .holds_acceptance = settings->acceptance.given}};
    RT_TRY(fit_device(device, observer, error));
    device->new_slots = calloc((size_t)device->slots, sizeof *device->new_slots);
    device->features = calloc((size_t)device->slots, sizeof *device->features);
    device->inputs = calloc((size_t)device->slots, sizeof *device->inputs);
    const bool has_memory =
        device->new_slots != NULL && device->features != NULL && device->inputs != NULL;
    return has_memory ? RT_OK : RT_FAIL_MEMORY(error);
}

static void decode_state_free(decode_state *device) {
    release_device(device);
    free(device->new_slots);
    free(device->features);
    free(device->inputs);
}

/* The reads of the step that serves `count`, with its padding. Speculation spreads the reads' ends
 * over a few steps. A device with a queue would record a graph for each, which takes longer than
 * their padding does. So it only halves the batch, and only while the rows are enough to keep it
 * busy. */
static int64_t padded_reads(const decode_state *device, int64_t count, int32_t depth) {
    rt_device *backend = device->network->device;
    if (depth > 0 && rt_device_queue_depth(backend) > 0) {
        const int64_t busy_rows = rt_device_best_rows(backend) / 8;
        int64_t reads = device->slots;
        while (reads * (depth + 1) > busy_rows && reads / 2 >= count) {
            reads /= 2;
        }
        return reads;
    }
    const int64_t bucket = rt_device_bucket(backend, count);
    return bucket < device->slots ? bucket : device->slots;
}

/* Begins a read in each of the first `count` of `new_slots`, from its `features`. */
static rt_status post_admission(decode_state *device, int64_t count, rt_error *error) {
    const int64_t rows = padded_reads(device, count, 0);
    for (int64_t i = count; i < rows; i++) {
        device->new_slots[i] = -1;
    }
    const rt_source sources[] = {{device->new_slots, (size_t)rows * sizeof *device->new_slots},
                                 {device->features, (size_t)rows * sizeof *device->features}};
    return rt_program_run(device->start, RT_SHAPE(rows), sources, 2, NULL, 0, error);
}

/* Posts a step for the first `count` of `inputs`. Its result will start at byte `place` of the
 * inbox. */
static rt_status post_inputs(decode_state *device, int64_t count, int32_t depth, draft *drafter,
                             rt_inbox *inbox, size_t place, rt_error *error) {
    const int64_t reads = padded_reads(device, count, depth);
    for (int64_t i = count; i < reads; i++) {
        device->inputs[i].slot = -1;
    }
    const sampler *sampling = &device->settings.sampling;
    const float settings[] = {sampling->temperature, sampling->top_p};
    const rt_source sources[] = {{device->inputs, (size_t)reads * sizeof *device->inputs},
                                 {settings, sizeof settings},
                                 {&sampling->seed, sizeof sampling->seed},
                                 {&device->keep_probability, sizeof device->keep_probability}};
    rt_store *store = device->kept.sequences.store;
    if (depth > 0 && draft_refresh_near(drafter)) {
        RT_TRY(rt_store_write(store, device->kept.near, 0, drafter->near, sizeof drafter->near,
                              error));
    }
    if (depth > 0 && draft_refresh_far(drafter)) {
        RT_TRY(
            rt_store_write(store, device->kept.far, 0, drafter->far, sizeof drafter->far, error));
    }
    return rt_program_post(device->step, RT_SHAPE(reads, depth), sources,
                           device->kept.holds_acceptance ? 4 : 3, inbox, place, error);
}

/* The host's side */

/* A slot, and the read in it. */
typedef struct row {
    record *read;
    int32_t slot;
    int32_t prompt[LONGEST_PROMPT];
} row;

/* A group of steps at one depth. They are posted one by one, and their results are taken together.
 */
typedef struct queued_steps {
    rt_inbox *results;
    record **reads;  /* [steps, slots] */
    int64_t *counts; /* [steps] */
    int64_t steps;
    int32_t depth;
    float keep_probability;
} queued_steps;

struct decoder {
    decode_state device;
    rt_work *work;
    draft drafter;
    tuner tuning;
    double offered; /* guesses, each times the probability of keeping it if it was right */

    /* Rows [0, started) are under way and [started, used) are new. The rest hold the free slots. */
    row *rows;
    int64_t started, used;

    /* A device with a queue runs one group of steps while the host takes the other's tokens. */
    int64_t queue;
    queued_steps filling, earlier;
    double last_finish; /* or when an idle device was given work */
    bool was_late;
};

/* How many steps are queued as a group. A group has about the same rows at any depth, so a deep one
 * is short and a read's end is soon known. One step is enough if it keeps the device busy for long.
 */
static int64_t queue_length(const decoder *batch, int32_t depth) {
    const int64_t rows = batch->device.slots * (depth + 1);
    const bool is_long =
        depth > 0 && rows >= 2 * rt_device_best_rows(batch->device.network->device);
    return batch->queue > depth && !is_long ? batch->queue / (depth + 1) : 1;
}

/* From one step's result in the inbox to the next. */
static size_t result_stride(const decoder *batch, int32_t depth) {
    return step_result_bytes(&batch->device.kept, batch->device.slots, depth);
}

static rt_status make_queued_steps(const decoder *batch, queued_steps *group, rt_error *error) {
    const size_t steps = (size_t)queue_length(batch, 0);
    group->reads = calloc(steps * (size_t)batch->device.slots, sizeof(record *));
    group->counts = calloc(steps, sizeof *group->counts);
    if (group->reads == NULL || group->counts == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    size_t most = 0;
    for (int32_t depth = 0; depth <= batch->device.most_depth; depth++) {
        const size_t bytes = (size_t)queue_length(batch, depth) * result_stride(batch, depth);
        most = bytes > most ? bytes : most;
    }
    return rt_inbox_create(batch->device.network->device, most, &group->results, error);
}

static void free_queued_steps(queued_steps *group) {
    rt_inbox_destroy(group->results);
    free(group->reads);
    free(group->counts);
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
    RT_TRY(make_queued_steps(batch, &batch->filling, error));
    return make_queued_steps(batch, &batch->earlier, error);
}

rt_status decoder_create(const rt_network *network, const decoder_settings *settings,
                         const rt_job *job, decoder **created, rt_error *error) {
    decoder *batch = calloc(1, sizeof *batch);
    if (batch == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    batch->work = job->work;
    batch->queue = rt_device_queue_depth(network->device);
    rt_status status = decode_state_make(network, settings, job->observer, &batch->device, error);
    if (status == RT_OK) {
        status = allocate(batch, error);
    }
    if (status != RT_OK) {
        decoder_destroy(batch);
        return status;
    }
    *created = batch;
    return RT_OK;
}

void decoder_destroy(decoder *batch) {
    if (batch == NULL) {
        return;
    }
    free_queued_steps(&batch->filling);
    free_queued_steps(&batch->earlier);
    free(batch->rows);
    decode_state_free(&batch->device);
    free(batch);
}

int64_t decoder_delay(const decoder *batch) { return 2 * batch->queue; }

/* Posting steps */

bool decoder_admit(decoder *batch, record *next) {
    if (batch->used == batch->device.slots) {
        return false;
    }
    row *place = &batch->rows[batch->used++];
    fragment *read = next->data;
    place->read = next;
    if (read->tokens == NULL) {
        read->prompt_size = conditions_prompt(&read->given, place->prompt);
    }
    read->has_slot = true;
    return true;
}

static rt_status start_new_rows(decoder *batch, rt_error *error) {
    decode_state *device = &batch->device;
    const int64_t count = batch->used - batch->started;
    for (int64_t i = 0; i < count; i++) {
        const row *fresh = &batch->rows[batch->started + i];
        device->new_slots[i] = fresh->slot;
        conditions_features(device->network, &((fragment *)fresh->read->data)->given,
                            device->features[i]);
    }
    return count > 0 ? post_admission(device, count, error) : RT_OK;
}

/* The last token is never fed back. */
static int32_t end_of(const fragment *read) { return read->prompt_size + read->most_drawn - 1; }

static step_input input_for(const row *at, int32_t depth) {
    fragment *read = at->read->data;
    step_input input = {at->read->index, at->slot, read->posted++, end_of(read), {0}};
    for (int32_t i = 0; i <= depth && read->prompted < read->prompt_size; i++) {
        const int32_t next = read->prompted++;
        input.prompt[i] = read->tokens != NULL ? read->tokens[next] + 1 : at->prompt[next];
    }
    /* No guess may stand in for the rest of the prompt. */
    input.end = read->prompted < read->prompt_size ? read->prompted : input.end;
    return input;
}

/* The probability of keeping a right guess that brings the acceptance to --acceptance. The estimate
 * of the draft's rate lags while the draft learns, so any excess so far is made up by later
 * guesses.
 */
static float keep_probability_for(const decoder *batch) {
    enum { PRIOR_GUESSES = 100 };
    const double target = batch->device.settings.acceptance.number;
    const double accepted = (double)batch->work->accepted;
    const double guesses = (double)batch->work->guesses;
    const double draft_rate = (accepted + PRIOR_GUESSES) / (batch->offered + PRIOR_GUESSES);
    const double excess = (accepted - target * guesses) / (guesses / 2 + PRIOR_GUESSES);
    return (float)fmin((target - excess) / draft_rate, 1);
}

static rt_status post_step(decoder *batch, rt_error *error) {
    decode_state *device = &batch->device;
    queued_steps *filling = &batch->filling;
    if (filling->steps == 0) {
        const bool is_automatic = device->settings.depth.word >= 0;
        filling->depth = device->settings.never_guesses ? 0
                         : is_automatic                 ? tuner_choose(&batch->tuning)
                                                        : device->most_depth;
        filling->keep_probability = device->keep_probability = keep_probability_for(batch);
    }
    RT_TRY(start_new_rows(batch, error));
    const int64_t step = filling->steps++;
    filling->counts[step] = batch->used;
    for (int64_t i = 0; i < batch->used; i++) {
        device->inputs[i] = input_for(&batch->rows[i], filling->depth);
        filling->reads[step * device->slots + i] = batch->rows[i].read;
    }
    if (batch->earlier.steps == 0 && step == 0) {
        batch->last_finish = rt_clock_seconds();
    }
    return post_inputs(device, batch->used, filling->depth, &batch->drafter, filling->results,
                       (size_t)step * result_stride(batch, filling->depth), error);
}

/* Taking their tokens */

/* The driver reuses a record that is done, so no row or queued step may still point to it. */
static void finish_if_unused(record *candidate) {
    const fragment *read = candidate->data;
    candidate->done = !read->has_slot && read->taken == read->posted;
}

/* For the rows that were kept, with each read's KV cache read once. */
static void count_step(const decoder *batch, int64_t rows, int64_t keys) {
    const rt_network *network = batch->device.network;
    const double width = (double)network->width;
    const double layers = (double)network->layers;
    count_products(network, rows, batch->work);
    batch->work->cache_bytes +=
        2 * layers * width * rt_precision_bytes(network->cache_precision) * (double)keys;
}

/* Unmasked, a token may be no base. EOS ends the read, and so does PAD unless the caller takes the
 * tokens themselves; any other costs it a base. `logits` may be NULL. */
static void take_token(decoder *batch, fragment *read, int32_t token, const float *logits) {
    if (logits != NULL) {
        draft_learn(&batch->drafter, read->context, read->size, logits);
    }
    if (token < BASE_COUNT) {
        read->bases[read->size++] = "ACGT"[token];
        read->context = draft_context_after(read->context, token);
    }
    if (read->tokens != NULL) {
        read->tokens[read->position] = token;
    }
    read->ended = token == TOKEN_EOS || (token == TOKEN_PAD && read->tokens == NULL) ||
                  read->position == end_of(read);
    batch->work->tokens++;
}

/* The rows of read `i` of a step, up to the last that is kept or the read's end. */
static rt_status take_rows(decoder *batch, const record *owner, const step_result *result,
                           int64_t i, queue_report *report, rt_error *error) {
    fragment *read = owner->data;
    const int64_t first = i * result->rows;
    const int32_t length = result->lengths != NULL ? result->lengths[i] : result->rows;
    const int32_t last = result->last_rows != NULL ? result->last_rows[i] : 0;
    for (int32_t offset = 0; offset <= last && !read->ended; offset++) {
        const int32_t token = result->tokens[first + offset];
        if (token < 0) {
            return RT_FAIL(error, RT_ERROR_NUMERIC,
                           "the logits of read %" PRIu64 " are not finite; check the weights",
                           owner->index);
        }
        if (++read->position >= read->prompt_size) {
            take_token(batch, read, token,
                       i < result->observed ? result->logits + (first + offset) * BASE_COUNT
                                            : NULL);
            report->guesses += offset + 1 < length;
            report->accepted += offset < last;
        }
    }
    return RT_OK;
}

static rt_status take_step(decoder *batch, record *const *reads, int64_t count, const void *data,
                           queue_report *report, rt_error *error) {
    const decode_state *device = &batch->device;
    const step_result result = step_result_at(
        &device->kept, padded_reads(device, count, report->depth), report->depth, data);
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
    count_step(batch, rows, keys);
    return RT_OK;
}

/* A speculating read fills about half of its last step. With a queue it then idles through the rest
 * of that group, and all of the next. */
static double waste_at(const decoder *batch, int32_t depth) {
    const double idle = batch->queue > 0 ? 1.5 * (double)queue_length(batch, depth) - 0.5 : 0;
    return depth > 0 ? (0.5 + idle) / (double)batch->device.settings.capacity : 0;
}

/* If the host hardly had to wait, the group had ended earlier at an unknown time, so neither it nor
 * the next can be timed. `before` is when the host began to wait. */
static void time_steps(decoder *batch, double before, queue_report *report) {
    const double now = rt_clock_seconds();
    report->seconds = now - batch->last_finish;
    const bool is_late = batch->queue > 0 && now - before < report->seconds / 16;
    report->is_timed = !is_late && !batch->was_late;
    batch->last_finish = now;
    batch->was_late = is_late;
}

static rt_status take_queued_steps(decoder *batch, queued_steps *finished, rt_error *error) {
    if (finished->steps == 0) {
        return RT_OK;
    }
    const void *results;
    const double before = rt_clock_seconds();
    RT_TRY(rt_inbox_wait(finished->results, &results, error));
    queue_report report = {.depth = finished->depth,
                           .steps = finished->steps,
                           .waste = waste_at(batch, finished->depth)};
    time_steps(batch, before, &report);
    finished->steps = 0;
    for (int64_t step = 0; step < report.steps; step++) {
        const char *data =
            (const char *)results + (size_t)step * result_stride(batch, report.depth);
        RT_TRY(take_step(batch, finished->reads + step * batch->device.slots,
                         finished->counts[step], data, &report, error));
    }
    batch->work->guesses += (uint64_t)report.guesses;
    batch->work->accepted += (uint64_t)report.accepted;
    batch->offered += (double)finished->keep_probability * (double)report.guesses;
    tuner_observe(&batch->tuning, report);
    return RT_OK;
}

static void free_slots(decoder *batch) {
    int64_t kept = 0;
    for (int64_t i = 0; i < batch->used; i++) {
        const row at = batch->rows[i];
        fragment *read = at.read->data;
        /* Each step on its way is sure of one position. */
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
        RT_TRY(post_step(batch, error));
    }
    if (batch->queue == 0) {
        RT_TRY(take_queued_steps(batch, &batch->filling, error));
    } else if (batch->filling.steps == queue_length(batch, batch->filling.depth) ||
               batch->used == 0) {
        RT_TRY(take_queued_steps(batch, &batch->earlier, error));
        const queued_steps empty = batch->earlier;
        batch->earlier = batch->filling;
        batch->filling = empty;
    }
    free_slots(batch);
    return RT_OK;
}
