#include "stepper.h"

#include "tuner.h"

#include <inttypes.h>
#include <stdlib.h>

/* Choosing the batch size */

/* Under `auto`. Rows far past the device's best number gain nothing, and each takes scratch memory.
 */
static int32_t deepest_for(const stepper *steps, int64_t slots) {
    enum { MOST_ROUNDS = 8, ALWAYS_TRIED = 3 };
    const int64_t useful = MOST_ROUNDS * rt_device_best_rows(steps->network->device) / slots - 1;
    const int64_t depth = useful > ALWAYS_TRIED ? useful : ALWAYS_TRIED;
    return tuner_deepest(depth < steps->depth_limit ? depth : steps->depth_limit);
}

/* A dry run, which leaves the state declared for that many slots. */
static rt_status measure(stepper *steps, int64_t slots, uint64_t *bytes, rt_error *error) {
    const rt_setting *depth = &steps->settings.depth;
    steps->slots = slots;
    steps->most_depth = depth->word < 0 ? (int32_t)depth->integer : deepest_for(steps, slots);
    state_free(&steps->state.sequences);
    RT_TRY(pass_declare(steps->network, slots, steps->settings.capacity, steps->most_depth > 0,
                        &steps->state, error));
    uint64_t scratch[2];
    RT_TRY(rt_program_measure(steps->start, RT_SHAPE(slots), &scratch[0], error));
    RT_TRY(rt_program_measure(steps->step, RT_SHAPE(slots, steps->most_depth), &scratch[1], error));
    *bytes = rt_store_bytes(steps->state.sequences.store) + scratch[0] + scratch[1];
    return RT_OK;
}

/* The most slots up to `wanted` that fit in `room`, or 0. */
static rt_status most_that_fit(stepper *steps, int64_t wanted, uint64_t room, int64_t *fits,
                               rt_error *error) {
    *fits = 0;
    int64_t too_many = wanted + 1;
    for (int64_t slots = wanted; *fits + 1 < too_many; slots = (*fits + too_many) / 2) {
        uint64_t bytes;
        RT_TRY(measure(steps, slots, &bytes, error));
        *(bytes <= room ? fits : &too_many) = slots;
    }
    return RT_OK;
}

static rt_status choose_slots(stepper *steps, uint64_t room, uint64_t *bytes, rt_error *error) {
    const rt_setting *asked = &steps->settings.batch;
    const bool is_automatic = asked->word >= 0;
    const uint64_t reads = steps->settings.reads > 0 ? steps->settings.reads : 1;
    int64_t wanted = is_automatic ? rt_device_best_rows(steps->network->device) : asked->integer;
    wanted = (uint64_t)wanted < reads ? wanted : (int64_t)reads;
    int64_t fits;
    RT_TRY(most_that_fit(steps, wanted, room, &fits, error));
    if (fits > 0 && (fits == wanted || is_automatic)) {
        /* Rounds of equal size, so that the last is not nearly empty. */
        const uint64_t rounds = (reads - 1) / (uint64_t)fits + 1;
        return measure(steps, is_automatic ? (int64_t)((reads - 1) / rounds + 1) : fits, bytes,
                       error);
    }
    char texts[2][RT_SIZE_TEXT];
    RT_TRY(measure(steps, fits > 0 ? wanted : 1, bytes, error));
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

static void release_device(stepper *steps) {
    rt_program_destroy(steps->start);
    rt_program_destroy(steps->step);
    steps->start = steps->step = NULL;
    state_free(&steps->state.sequences);
}

static rt_status allocate_device(stepper *steps, rt_error *error) {
    RT_TRY(rt_store_commit(steps->state.sequences.store, error));
    RT_TRY(rt_program_prepare(steps->start, RT_SHAPE(steps->slots), error));
    return rt_program_prepare(steps->step, RT_SHAPE(steps->slots, steps->most_depth), error);
}

/* Memory that was free may be refused all the same, as when another job shares the device. A batch
 * that cannot shrink gives up depth instead, if that was left to rt. */
static rt_status fit_device(stepper *steps, const rt_observer *observer, rt_error *error) {
    rt_device *device = steps->network->device;
    for (uint64_t room = rt_device_room(device);; release_device(steps)) {
        uint64_t bytes = 0;
        RT_TRY(rt_program_create(device, build_admission, &steps->state, &steps->start, error));
        RT_TRY(rt_program_create(device, build_pass, &steps->state, &steps->step, error));
        rt_status status = choose_slots(steps, room, &bytes, error);
        status = status == RT_OK ? allocate_device(steps, error) : status;
        if (status == RT_OK && steps->depth_limit < MOST_DEPTH) {
            rt_say(observer, RT_NOTE, "memory limits speculation to depth %d", steps->most_depth);
        }
        if (status != RT_ERROR_MEMORY) {
            return status;
        }
        if (steps->settings.batch.word >= 0 && steps->slots > 1) {
            rt_say(observer, RT_NOTE, "%s; trying a batch smaller than %" PRId64, error->message,
                   steps->slots);
            room = bytes / 4 * 3;
        } else if (steps->settings.depth.word >= 0 && steps->most_depth > 0) {
            steps->depth_limit = steps->most_depth / 2;
        } else {
            return status;
        }
    }
}

rt_status stepper_make(const rt_network *network, const decoder_settings *settings,
                       const rt_observer *observer, stepper *made, rt_error *error) {
    *made = (stepper){.network = network,
                      .settings = *settings,
                      .depth_limit = MOST_DEPTH,
                      .state = {.allow_short = settings->allow_short,
                                .holds_acceptance = settings->acceptance.given}};
    RT_TRY(fit_device(made, observer, error));
    made->new_slots = calloc((size_t)made->slots, sizeof *made->new_slots);
    made->features = calloc((size_t)made->slots, sizeof *made->features);
    made->feeds = calloc((size_t)made->slots, sizeof *made->feeds);
    const bool has_memory =
        made->new_slots != NULL && made->features != NULL && made->feeds != NULL;
    return has_memory ? RT_OK : RT_FAIL_MEMORY(error);
}

void stepper_free(stepper *steps) {
    release_device(steps);
    free(steps->new_slots);
    free(steps->features);
    free(steps->feeds);
}

/* Running */

/* Speculation spreads the reads' ends over a few passes. A device with a queue would record a graph
 * for each, which takes longer than their padding does. So it only halves the batch, and only while
 * the rows are enough to keep it busy. */
int64_t stepper_padded(const stepper *steps, int64_t count, int32_t depth) {
    rt_device *device = steps->network->device;
    if (depth > 0 && rt_device_queue_depth(device) > 0) {
        const int64_t busy_rows = rt_device_best_rows(device) / 8;
        int64_t reads = steps->slots;
        while (reads * (depth + 1) > busy_rows && reads / 2 >= count) {
            reads /= 2;
        }
        return reads;
    }
    const int64_t bucket = rt_device_bucket(device, count);
    return bucket < steps->slots ? bucket : steps->slots;
}

rt_status stepper_start(stepper *steps, int64_t count, rt_error *error) {
    const int64_t rows = stepper_padded(steps, count, 0);
    for (int64_t i = count; i < rows; i++) {
        steps->new_slots[i] = -1;
    }
    const rt_source inputs[] = {{steps->new_slots, (size_t)rows * sizeof *steps->new_slots},
                                {steps->features, (size_t)rows * sizeof *steps->features}};
    return rt_program_run(steps->start, RT_SHAPE(rows), inputs, 2, NULL, 0, error);
}

rt_status stepper_post(stepper *steps, int64_t count, int32_t depth, draft *guesser,
                       rt_inbox *inbox, size_t place, rt_error *error) {
    const int64_t reads = stepper_padded(steps, count, depth);
    for (int64_t i = count; i < reads; i++) {
        steps->feeds[i].slot = -1;
    }
    const float settings[] = {steps->settings.temperature, steps->settings.top_p};
    const rt_source inputs[] = {{steps->feeds, (size_t)reads * sizeof *steps->feeds},
                                {settings, sizeof settings},
                                {&steps->settings.seed, sizeof steps->settings.seed},
                                {&steps->keeping, sizeof steps->keeping}};
    rt_store *store = steps->state.sequences.store;
    if (depth > 0 && draft_refresh_near(guesser)) {
        RT_TRY(rt_store_write(store, steps->state.near, 0, guesser->near, sizeof guesser->near,
                              error));
    }
    if (depth > 0 && draft_refresh_far(guesser)) {
        RT_TRY(
            rt_store_write(store, steps->state.far, 0, guesser->far, sizeof guesser->far, error));
    }
    return rt_program_post(steps->step, RT_SHAPE(reads, depth), inputs,
                           steps->state.holds_acceptance ? 4 : 3, inbox, place, error);
}
