#include "stepper.h"

#include "rt/ops.h"

#include <inttypes.h>
#include <stdlib.h>

/* The words of a feed, as columns of the step's first input. */
#define COLUMN_OF(member) ((int64_t)(offsetof(feed, member) / sizeof(int32_t)))

static rt_value column(rt_graph *graph, rt_value feeds, int64_t index) {
    return rt_reshape(graph, rt_slice(graph, feeds, 1, index, 1),
                      RT_SHAPE(rt_extent(graph, feeds, 0)));
}

static void build_step(rt_graph *graph, const rt_shape *sizes, const void *context) {
    const stepper *steps = context;
    const rt_value feeds =
        rt_graph_input(graph, RT_I32, RT_SHAPE(sizes->extent[0], sizeof(feed) / sizeof(int32_t)));
    rt_sample_inputs in = {.settings = rt_graph_input(graph, RT_F32, RT_SHAPE(2))};
    in.seed = rt_graph_input(graph, RT_I32, RT_SHAPE(2));
    in.records = rt_slice(graph, feeds, 1, COLUMN_OF(record), 2);
    in.positions = column(graph, feeds, COLUMN_OF(position));
    const rt_value slots = column(graph, feeds, COLUMN_OF(slot));
    const rt_value last_tokens = rt_graph_stored(graph, steps->last_tokens);

    const rt_value tokens =
        rt_select(graph, column(graph, feeds, COLUMN_OF(is_prompt)),
                  column(graph, feeds, COLUMN_OF(token)), rt_gather(graph, last_tokens, 0, slots));
    in.logits = build_logits(graph, &steps->state, tokens, slots, in.positions, 1);
    if (!steps->settings.allow_short) {
        in.logits = rt_slice(graph, in.logits, 1, 0, BASE_COUNT);
    }
    const rt_value drawn = rt_sample(graph, in);
    rt_scatter(graph, last_tokens, 0, slots, drawn, false);
    rt_graph_output(graph, drawn);
}

/* Choosing the batch size */

/* A dry run, which leaves the state declared for that many slots. */
static rt_status measure(stepper *steps, int64_t slots, uint64_t *bytes, rt_error *error) {
    steps->slots = slots;
    state_free(&steps->state);
    RT_TRY(state_declare(steps->network, slots, steps->settings.capacity, &steps->state, error));
    steps->last_tokens = rt_store_state(steps->state.store, RT_I32, RT_SHAPE(slots));
    RT_TRY(rt_store_check(steps->state.store, error));
    uint64_t scratch[2];
    RT_TRY(rt_program_measure(steps->start, RT_SHAPE(slots), &scratch[0], error));
    RT_TRY(rt_program_measure(steps->step, RT_SHAPE(slots), &scratch[1], error));
    *bytes = rt_store_bytes(steps->state.store) + scratch[0] + scratch[1];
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
    state_free(&steps->state);
}

static rt_status allocate_device(stepper *steps, rt_error *error) {
    RT_TRY(rt_store_commit(steps->state.store, error));
    RT_TRY(rt_program_prepare(steps->start, RT_SHAPE(steps->slots), error));
    return rt_program_prepare(steps->step, RT_SHAPE(steps->slots), error);
}

/* Memory that was free may be refused all the same, as when another job shares the device. */
static rt_status fit_device(stepper *steps, const rt_observer *observer, rt_error *error) {
    rt_device *device = steps->network->device;
    for (uint64_t room = rt_device_room(device);;) {
        uint64_t bytes;
        RT_TRY(rt_program_create(device, build_start, &steps->state, &steps->start, error));
        RT_TRY(rt_program_create(device, build_step, steps, &steps->step, error));
        RT_TRY(choose_slots(steps, room, &bytes, error));
        const rt_status status = allocate_device(steps, error);
        if (status != RT_ERROR_MEMORY || steps->settings.batch.word < 0 || steps->slots == 1) {
            return status;
        }
        rt_say(observer, RT_NOTE, "%s; trying a batch smaller than %" PRId64, error->message,
               steps->slots);
        release_device(steps);
        room = bytes / 4 * 3;
    }
}

rt_status stepper_make(const rt_network *network, const decoder_settings *settings,
                       const rt_observer *observer, stepper *made, rt_error *error) {
    *made = (stepper){.network = network, .settings = *settings};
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

/* The rows of the graph that serves `count`. Those past it are padding. */
static int64_t padded(const stepper *steps, int64_t count) {
    const int64_t bucket = rt_device_bucket(steps->network->device, count);
    return bucket < steps->slots ? bucket : steps->slots;
}

rt_status stepper_start(stepper *steps, int64_t count, rt_error *error) {
    const int64_t rows = padded(steps, count);
    for (int64_t i = count; i < rows; i++) {
        steps->new_slots[i] = -1;
    }
    const rt_source inputs[] = {{steps->new_slots, (size_t)rows * sizeof *steps->new_slots},
                                {steps->features, (size_t)rows * sizeof *steps->features}};
    return rt_program_run(steps->start, RT_SHAPE(rows), inputs, 2, NULL, 0, error);
}

rt_status stepper_post(stepper *steps, int64_t count, rt_inbox *inbox, size_t place,
                       rt_error *error) {
    const int64_t rows = padded(steps, count);
    for (int64_t i = count; i < rows; i++) {
        steps->feeds[i].slot = -1;
    }
    const float settings[] = {steps->settings.temperature, steps->settings.top_p};
    const rt_source inputs[] = {{steps->feeds, (size_t)rows * sizeof *steps->feeds},
                                {settings, sizeof settings},
                                {&steps->settings.seed, sizeof steps->settings.seed}};
    return rt_program_post(steps->step, RT_SHAPE(rows), inputs, 3, inbox, place, error);
}
