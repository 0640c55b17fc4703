#include "decoder.h"

#include "rt/ops.h"
#include "rt/program.h"

#include <inttypes.h>
#include <stdlib.h>

/* A read in flight. */
typedef struct row {
    record *read;
    int32_t slot;
    int32_t position; /* of the token that it is fed next */
    int32_t prompt[LONGEST_PROMPT], prompt_size;
    int32_t drawn; /* the last token */
} row;

/* The graphs' inputs and output, an element a row. */
typedef struct columns {
    int32_t *tokens, *slots, *positions, *drawn;
    uint64_t *indices;
    float (*features)[FEATURE_COUNT];
} columns;

struct decoder {
    const rt_network *network;
    decoder_settings settings;
    rt_work *work;
    int64_t slots;
    sequence_state state;
    rt_program *start, *step;

    /* Rows [0, started) are under way and [started, used) are new. Those after hold the free slots.
     */
    row *rows;
    int64_t started, used;
    columns host;
};

static void build_step(rt_graph *graph, const rt_shape *sizes, const void *context) {
    const decoder *batch = context;
    const rt_value tokens = rt_graph_input(graph, RT_I32, *sizes);
    const rt_value slots = rt_graph_input(graph, RT_I32, *sizes);
    rt_sample_inputs in = {.positions = rt_graph_input(graph, RT_I32, *sizes)};
    in.records = rt_graph_input(graph, RT_I32, RT_SHAPE(sizes->extent[0], 2));
    in.settings = rt_graph_input(graph, RT_F32, RT_SHAPE(2));
    in.seed = rt_graph_input(graph, RT_I32, RT_SHAPE(2));
    in.logits = build_logits(graph, &batch->state, tokens, slots, in.positions);
    if (!batch->settings.allow_short) {
        in.logits = rt_slice(graph, in.logits, 1, 0, BASE_COUNT);
    }
    rt_graph_output(graph, rt_sample(graph, in));
}

/* Choosing the batch size */

/* A dry run, which leaves the state declared for that many slots. */
static rt_status measure(decoder *batch, int64_t slots, uint64_t *bytes, rt_error *error) {
    batch->slots = slots;
    state_free(&batch->state);
    RT_TRY(state_declare(batch->network, slots, batch->settings.capacity, &batch->state, error));
    uint64_t scratch[2];
    RT_TRY(rt_program_measure(batch->start, RT_SHAPE(slots), &scratch[0], error));
    RT_TRY(rt_program_measure(batch->step, RT_SHAPE(slots), &scratch[1], error));
    *bytes = rt_store_bytes(batch->state.store) + scratch[0] + scratch[1];
    return RT_OK;
}

/* The most slots up to `wanted` that fit in `room`, or 0. */
static rt_status most_that_fit(decoder *batch, int64_t wanted, uint64_t room, int64_t *fits,
                               rt_error *error) {
    *fits = 0;
    int64_t too_many = wanted + 1;
    for (int64_t slots = wanted; *fits + 1 < too_many; slots = (*fits + too_many) / 2) {
        uint64_t bytes;
        RT_TRY(measure(batch, slots, &bytes, error));
        *(bytes <= room ? fits : &too_many) = slots;
    }
    return RT_OK;
}

static rt_status choose_slots(decoder *batch, rt_error *error) {
    const rt_setting *asked = &batch->settings.batch;
    const bool is_automatic = asked->word >= 0;
    const uint64_t reads = batch->settings.reads > 0 ? batch->settings.reads : 1;
    const uint64_t room = rt_device_room(batch->network->device);
    int64_t wanted = is_automatic ? rt_device_best_rows(batch->network->device) : asked->integer;
    wanted = (uint64_t)wanted < reads ? wanted : (int64_t)reads;
    int64_t fits;
    uint64_t bytes;
    RT_TRY(most_that_fit(batch, wanted, room, &fits, error));
    if (fits > 0 && (fits == wanted || is_automatic)) {
        /* Rounds of equal size, so that the last is not nearly empty. */
        const uint64_t rounds = (reads - 1) / (uint64_t)fits + 1;
        return measure(batch, is_automatic ? (int64_t)((reads - 1) / rounds + 1) : fits, &bytes,
                       error);
    }
    char texts[2][RT_SIZE_TEXT];
    RT_TRY(measure(batch, fits > 0 ? wanted : 1, &bytes, error));
    rt_size_text(bytes, texts[0]);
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

static rt_status allocate(decoder *batch, rt_error *error) {
    rt_device *device = batch->network->device;
    RT_TRY(rt_program_create(device, build_start, &batch->state, &batch->start, error));
    RT_TRY(rt_program_create(device, build_step, batch, &batch->step, error));
    RT_TRY(choose_slots(batch, error));
    RT_TRY(rt_store_commit(batch->state.store, error));
    RT_TRY(rt_program_prepare(batch->start, RT_SHAPE(batch->slots), error));
    RT_TRY(rt_program_prepare(batch->step, RT_SHAPE(batch->slots), error));

    const size_t slots = (size_t)batch->slots;
    columns *host = &batch->host;
    batch->rows = calloc(slots, sizeof *batch->rows);
    host->tokens = calloc(4 * slots, sizeof *host->tokens);
    host->indices = calloc(slots, sizeof *host->indices);
    host->features = calloc(slots, sizeof *host->features);
    if (batch->rows == NULL || host->tokens == NULL || host->indices == NULL ||
        host->features == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    host->slots = host->tokens + slots;
    host->positions = host->slots + slots;
    host->drawn = host->positions + slots;
    for (size_t i = 0; i < slots; i++) {
        batch->rows[i].slot = (int32_t)i;
    }
    batch->work->batch = batch->slots;
    return RT_OK;
}

rt_status decoder_create(const rt_network *network, const decoder_settings *settings, rt_work *work,
                         decoder **made, rt_error *error) {
    decoder *batch = malloc(sizeof *batch);
    if (batch == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    *batch = (decoder){.network = network, .settings = *settings, .work = work};
    const rt_status status = allocate(batch, error);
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
    rt_program_destroy(batch->start);
    rt_program_destroy(batch->step);
    state_free(&batch->state);
    free(batch->rows);
    free(batch->host.tokens);
    free(batch->host.indices);
    free(batch->host.features);
    free(batch);
}

/* Stepping */

bool decoder_admit(decoder *batch, record *next) {
    if (batch->used == batch->slots) {
        return false;
    }
    row *place = &batch->rows[batch->used++];
    place->read = next;
    place->position = 0;
    place->prompt_size = conditions_prompt(&((fragment *)next->data)->given, place->prompt);
    return true;
}

/* Marks the rows from `used` to the bucket's end as padding, and gives the graph's sizes. */
static rt_shape pad(decoder *batch, int64_t used) {
    const int64_t bucket = rt_device_bucket(batch->network->device, used);
    const int64_t rows = bucket < batch->slots ? bucket : batch->slots;
    for (int64_t i = used; i < rows; i++) {
        batch->host.slots[i] = -1;
    }
    return RT_SHAPE(rows);
}

#define COLUMN(batch, name)                                                                        \
    { (batch)->host.name, (size_t)(batch)->slots * sizeof *(batch)->host.name }

static rt_status start_new_rows(decoder *batch, rt_error *error) {
    const int64_t count = batch->used - batch->started;
    for (int64_t i = 0; i < count; i++) {
        const row *fresh = &batch->rows[batch->started + i];
        batch->host.slots[i] = fresh->slot;
        conditions_features(batch->network, &((fragment *)fresh->read->data)->given,
                            batch->host.features[i]);
    }
    const rt_source inputs[] = {COLUMN(batch, slots), COLUMN(batch, features)};
    return count == 0 ? RT_OK
                      : rt_program_run(batch->start, pad(batch, count), inputs, 2, NULL, 0, error);
}

static rt_status draw_tokens(decoder *batch, rt_error *error) {
    for (int64_t i = 0; i < batch->used; i++) {
        const row *at = &batch->rows[i];
        batch->host.tokens[i] =
            at->position < at->prompt_size ? at->prompt[at->position] : at->drawn;
        batch->host.slots[i] = at->slot;
        batch->host.positions[i] = at->position;
        batch->host.indices[i] = at->read->index;
    }
    const float settings[] = {batch->settings.temperature, batch->settings.top_p};
    const rt_source inputs[] = {
        COLUMN(batch, tokens),       COLUMN(batch, slots),
        COLUMN(batch, positions),    COLUMN(batch, indices),
        {settings, sizeof settings}, {&batch->settings.seed, sizeof(uint64_t)}};
    const rt_target output = COLUMN(batch, drawn);
    return rt_program_run(batch->step, pad(batch, batch->used), inputs, 6, &output, 1, error);
}

static void count_step(const decoder *batch) {
    const rt_network *network = batch->network;
    const double size = network->precision == RT_PRECISION_BF16 ? 2 : 4;
    const double width = (double)network->width;
    const double layers = (double)network->layers;
    const double weights =
        width * (layers * (4 * width + 3 * (double)network->inner) + (double)network->vocabulary);
    int64_t keys = 0;
    for (int64_t i = 0; i < batch->used; i++) {
        keys += batch->rows[i].position + 1;
    }
    batch->work->flops += 2 * weights * (double)batch->used;
    batch->work->weight_bytes += weights * size;
    batch->work->cache_bytes += 2 * layers * width * size * (double)keys;
}

/* Unmasked, a token may be no base. EOS and PAD end the read; any other costs it a base. */
static void take_token(row *at, int32_t token) {
    fragment *read = at->read->data;
    const int32_t draws = ++at->position - at->prompt_size + 1;
    at->drawn = token;
    if (draws > 0 && token < BASE_COUNT) {
        read->bases[read->size++] = "ACGT"[token];
    }
    at->read->done =
        draws > 0 && (draws == read->given.length || token == TOKEN_EOS || token == TOKEN_PAD);
}

rt_status decoder_advance(decoder *batch, rt_error *error) {
    RT_TRY(start_new_rows(batch, error));
    RT_TRY(draw_tokens(batch, error));
    count_step(batch);
    int64_t kept = 0;
    for (int64_t i = 0; i < batch->used; i++) {
        row at = batch->rows[i];
        if (batch->host.drawn[i] < 0) {
            return RT_FAIL(error, RT_ERROR_NUMERIC,
                           "the logits of read %" PRIu64 " are not finite; check the weights",
                           at.read->index);
        }
        take_token(&at, batch->host.drawn[i]);
        /* Swapping keeps every slot in the list. */
        const int64_t place = at.read->done ? i : kept++;
        batch->rows[i] = batch->rows[place];
        batch->rows[place] = at;
    }
    batch->started = batch->used = kept;
    return RT_OK;
}
