#include "decoder.h"

#include <inttypes.h>
#include <stdlib.h>

/* A slot, and the read in it. */
typedef struct row {
    record *read;
    int32_t slot;
    int32_t prompt[LONGEST_PROMPT];
} row;

/* Steps that are posted one by one, and whose tokens are taken together. */
typedef struct flight {
    rt_inbox *tokens; /* i32 [steps, slots] */
    record **reads;   /* [steps, slots], each step's ending in NULL if it has fewer */
    int64_t steps;
} flight;

struct decoder {
    stepper device;
    rt_work *work;

    /* Rows [0, started) are under way and [started, used) are new. The rest hold the free slots. */
    row *rows;
    int64_t started, used;

    /* A device with a queue works on one flight while the host takes the other. */
    int64_t depth;
    flight filling, earlier;
};

static int64_t flight_length(const decoder *batch) { return batch->depth > 0 ? batch->depth : 1; }

static rt_status make_flight(const decoder *batch, flight *made, rt_error *error) {
    const size_t count = (size_t)(flight_length(batch) * batch->device.slots);
    made->reads = calloc(count, sizeof(record *));
    if (made->reads == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    return rt_inbox_create(batch->device.network->device, count * sizeof(int32_t), &made->tokens,
                           error);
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
    RT_TRY(make_flight(batch, &batch->filling, error));
    return make_flight(batch, &batch->earlier, error);
}

rt_status decoder_create(const rt_network *network, const decoder_settings *settings,
                         const rt_job *job, decoder **made, rt_error *error) {
    decoder *batch = malloc(sizeof *batch);
    if (batch == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    *batch = (decoder){.work = job->work, .depth = rt_device_queue_depth(network->device)};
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
    rt_inbox_destroy(batch->filling.tokens);
    rt_inbox_destroy(batch->earlier.tokens);
    free(batch->filling.reads);
    free(batch->earlier.reads);
    free(batch->rows);
    stepper_free(&batch->device);
    free(batch);
}

int64_t decoder_delay(const decoder *batch) { return 2 * batch->depth; }

/* Posting steps */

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

static rt_status post_step(decoder *batch, rt_error *error) {
    RT_TRY(start_new_rows(batch, error));
    const int64_t first = batch->filling.steps++ * batch->device.slots;
    for (int64_t i = 0; i < batch->used; i++) {
        const row *at = &batch->rows[i];
        fragment *read = at->read->data;
        const int32_t position = read->posted++;
        const bool is_prompt = position < read->prompt_size;
        batch->device.feeds[i] = (feed){at->slot, position, is_prompt,
                                        is_prompt ? at->prompt[position] : 0, at->read->index};
        batch->filling.reads[first + i] = at->read;
    }
    if (batch->used < batch->device.slots) {
        batch->filling.reads[first + batch->used] = NULL;
    }
    return stepper_post(&batch->device, batch->used, batch->filling.tokens,
                        (size_t)first * sizeof(int32_t), error);
}

/* Taking their tokens */

/* The driver reuses a record that is done, so no row or flight may still point to it. */
static void finish_if_unused(record *candidate) {
    const fragment *read = candidate->data;
    candidate->done = !read->has_slot && read->taken == read->posted;
}

static void count_step(const decoder *batch, int64_t rows, int64_t keys) {
    const rt_network *network = batch->device.network;
    const double width = (double)network->width;
    const double layers = (double)network->layers;
    const double weights =
        width * (layers * (4 * width + 3 * (double)network->inner) + (double)network->vocabulary);
    batch->work->flops += 2 * weights * (double)rows;
    batch->work->weight_bytes += rows > 0 ? weights * rt_precision_bytes(network->precision) : 0;
    batch->work->cache_bytes +=
        2 * layers * width * rt_precision_bytes(network->cache_precision) * (double)keys;
}

/* Unmasked, a token may be no base. EOS and PAD end the read; any other costs it a base. */
static void take_token(fragment *read, int32_t token) {
    if (read->taken < read->prompt_size) {
        return;
    }
    if (token < BASE_COUNT) {
        read->bases[read->size++] = "ACGT"[token];
    }
    read->ended = token == TOKEN_EOS || token == TOKEN_PAD;
}

static rt_status take_step(decoder *batch, record *const *reads, const int32_t *tokens,
                           rt_error *error) {
    int64_t rows = 0;
    int64_t keys = 0;
    for (int64_t i = 0; i < batch->device.slots && reads[i] != NULL; i++) {
        fragment *read = reads[i]->data;
        read->taken++;
        if (!read->ended) {
            if (tokens[i] < 0) {
                return RT_FAIL(error, RT_ERROR_NUMERIC,
                               "the logits of read %" PRIu64 " are not finite; check the weights",
                               reads[i]->index);
            }
            take_token(read, tokens[i]);
            rows++;
            keys += read->taken;
        }
        finish_if_unused(reads[i]);
    }
    count_step(batch, rows, keys);
    return RT_OK;
}

static rt_status take_flight(decoder *batch, flight *landed, rt_error *error) {
    const int64_t steps = landed->steps;
    const void *tokens = NULL;
    if (steps > 0) {
        RT_TRY(rt_inbox_wait(landed->tokens, &tokens, error));
    }
    landed->steps = 0;
    for (int64_t step = 0; step < steps; step++) {
        const int64_t first = step * batch->device.slots;
        RT_TRY(take_step(batch, landed->reads + first, (const int32_t *)tokens + first, error));
    }
    return RT_OK;
}

static void free_slots(decoder *batch) {
    int64_t kept = 0;
    for (int64_t i = 0; i < batch->used; i++) {
        const row at = batch->rows[i];
        fragment *read = at.read->data;
        /* The last base is never fed back. */
        read->has_slot = !read->ended && read->posted < read->prompt_size + read->given.length - 1;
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
    if (batch->depth == 0) {
        RT_TRY(take_flight(batch, &batch->filling, error));
    } else if (batch->filling.steps == batch->depth || batch->used == 0) {
        RT_TRY(take_flight(batch, &batch->earlier, error));
        const flight empty = batch->earlier;
        batch->earlier = batch->filling;
        batch->filling = empty;
    }
    free_slots(batch);
    return RT_OK;
}
