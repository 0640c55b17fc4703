#include "layers/rope.h"

#include <math.h>
#include <stdlib.h>

rt_status rope_table(rt_store *store, int64_t positions, int64_t head_size, float base,
                     const rt_stored **table, rt_error *error) {
    float *values = calloc((size_t)positions, (size_t)head_size * sizeof *values);
    if (values == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    const int64_t half = head_size / 2;
    for (int64_t pair = 0; pair < half; pair++) {
        const float frequency = 1 / powf(base, (float)pair / (float)half);
        for (int64_t position = 0; position < positions; position++) {
            const float angle = (float)position * frequency;
            values[position * head_size + pair] = cosf(angle);
            values[position * head_size + half + pair] = sinf(angle);
        }
    }
    *table = rt_store_constant(store, values, RT_SHAPE(positions, head_size), RT_WEIGHT_ANY,
                               RT_PRECISION_F32);
    free(values);
    return rt_store_check(store, error);
}
