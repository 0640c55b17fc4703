#include "layers/rope.h"

#include "rt/kit/weights.h"

#include <math.h>
#include <stdlib.h>

void rope_frequencies(int64_t head_size, float base, float *frequencies) {
    const int64_t half = head_size / 2;
    for (int64_t pair = 0; pair < half; pair++) {
        frequencies[pair] = 1 / powf(base, (float)pair / (float)half);
    }
}

void rope_fill(const float *frequencies, int64_t head_size, int64_t first, int64_t end,
               float *table) {
    const int64_t half = head_size / 2;
    for (int64_t position = first; position < end; position++) {
        for (int64_t pair = 0; pair < half; pair++) {
            const float angle = (float)position * frequencies[pair];
            table[position * head_size + pair] = cosf(angle);
            table[position * head_size + half + pair] = sinf(angle);
        }
    }
}

rt_status rope_table(rt_store *store, int64_t positions, int64_t head_size, float base,
                     const rt_stored **table, rt_error *error) {
    /* The frequencies take the last row. */
    float *values = calloc((size_t)positions + 1, (size_t)head_size * sizeof *values);
    if (values == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    float *frequencies = values + positions * head_size;
    rope_frequencies(head_size, base, frequencies);
    rope_fill(frequencies, head_size, 0, positions, values);
    *table = rt_store_constant(store, values, RT_SHAPE(positions, head_size), RT_WEIGHT_ANY,
                               RT_PRECISION_F32);
    free(values);
    return rt_store_check(store, error);
}

const rt_stored *kit_rope_table(kit_weights *weights, int64_t positions, int64_t head_size,
                                double base) {
    const rt_stored *table = NULL;
    if (kit_ok(weights)) {
        rope_table(kit_store(weights), positions, head_size, (float)base, &table,
                   kit_error(weights));
    }
    return table;
}
