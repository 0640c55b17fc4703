/* The graphs' inputs on the host. */
#include "forward.h"

static void add_integer(buffer *to, int32_t value) { buffer_add(to, &value, sizeof value); }

enum { FEATURES, NUMBERS, FRACTIONS, SLOT_OFFSETS };

static void add_slot(encoder_batch *batch, int32_t number, float fraction) {
    add_integer(&batch->inputs[NUMBERS], number);
    buffer_add(&batch->inputs[FRACTIONS], &fraction, sizeof fraction);
    batch->slots++;
}

void encoder_batch_add(encoder_batch *batch, const material *next, const statistics *by) {
    float features[INPUT_COUNT];
    features_normalised(next, by, features);
    buffer_add(&batch->inputs[FEATURES], features, sizeof features);
    add_integer(&batch->inputs[SLOT_OFFSETS], batch->slots);
    for (int32_t i = 0; i < next->formula.count; i++) {
        add_slot(batch, next->formula.numbers[i], (float)next->formula.fractions[i]);
    }
    batch->count++;
}

rt_status encoder_batch_seal(encoder_batch *batch, rt_source inputs[ENCODER_INPUTS],
                             rt_error *error) {
    add_integer(&batch->inputs[SLOT_OFFSETS], batch->slots);
    while (batch->slots < batch->count * SLOTS) {
        add_slot(batch, 0, 0);
    }
    batch->count = batch->slots = 0;
    return buffers_hand_over(batch->inputs, ENCODER_INPUTS, inputs, error);
}

enum { TOKENS, PLACES, TARGETS, MATERIAL_OFFSETS, SEQUENCE_OFFSETS };

static void add_row(decoder_batch *batch, int32_t token, int32_t position, int32_t target) {
    add_integer(&batch->inputs[TOKENS], token);
    add_integer(&batch->inputs[PLACES], position);
    add_integer(&batch->inputs[TARGETS], target);
    batch->rows++;
}

void decoder_batch_add(decoder_batch *batch, const uint8_t *tokens, int32_t count,
                       bool starts_material) {
    if (starts_material) {
        add_integer(&batch->inputs[MATERIAL_OFFSETS], batch->rows);
    }
    add_integer(&batch->inputs[SEQUENCE_OFFSETS], batch->rows);
    for (int32_t i = 0; i + 1 < count; i++) {
        add_row(batch, tokens[i], i, tokens[i + 1]);
    }
}

rt_status decoder_batch_seal(decoder_batch *batch, rt_device *device, int64_t *rows,
                             rt_source inputs[DECODER_INPUTS], rt_error *error) {
    decoder_batch_add(batch, NULL, 0, true);
    *rows = rt_device_bucket(device, batch->rows);
    while (batch->rows < *rows) {
        add_row(batch, TOKEN_PAD, 0, -1);
    }
    batch->rows = 0;
    return buffers_hand_over(batch->inputs, DECODER_INPUTS, inputs, error);
}
