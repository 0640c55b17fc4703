/* Runs one attention op on the CUDA backend, for the harness to count its traffic.
 *
 *   workloads decode SEQUENCES CACHED NEW BITS [SIZE]   12 heads, after filling the cache
 *   workloads flash HEADS SIZE LENGTH REACH    causal, with a relative table unless REACH is 0
 */
#include "support/rig.h"

#include <stdlib.h>

enum { HEADS = 12, CAPACITY = 168 };

typedef struct decoding {
    const rt_stored *cache;
    int64_t sequences, first, each, size;
} decoding;

static rt_value build_decode(trial *test, const void *context) {
    const decoding *at = context;
    const int64_t rows = at->sequences * at->each;
    int32_t *slots = kept(2 * rows, sizeof *slots);
    int32_t *positions = slots + rows;
    for (int64_t i = 0; i < rows; i++) {
        slots[i] = (int32_t)(i / at->each);
        positions[i] = (int32_t)(at->first + i % at->each);
    }
    const rt_value x =
        given_floats(test, random_floats(rows * HEADS * at->size), RT_SHAPE(rows, HEADS, at->size));
    rt_cached_inputs in = {.query = x, .key = x, .value = x, .longest_run = (int32_t)at->each};
    in.slots = given_integers(test, slots, RT_SHAPE(rows));
    in.positions = given_integers(test, positions, RT_SHAPE(rows));
    in.table = given_floats(test, random_table(CAPACITY, at->size), RT_SHAPE(CAPACITY, at->size));
    return rt_cached_attention_in(test->graph, in, at->cache, 1, RT_PRECISION_BF16);
}

static void decode(const int64_t *numbers) {
    rt_store *store = kept_store();
    const int64_t size = numbers[4] > 0 ? numbers[4] : 64;
    const rt_stored *cache =
        rt_store_cache(store, RT_SHAPE(numbers[0], CAPACITY, 2, HEADS, size),
                       numbers[3] == 8 ? RT_PRECISION_INT8 : RT_PRECISION_BF16);
    CHECK(rt_store_commit(store, &last_error));
    const decoding steps[] = {{cache, numbers[0], 0, numbers[1], size},
                              {cache, numbers[0], numbers[1], numbers[2], size}};
    for (size_t i = 0; i < COUNT(steps); i++) {
        trial_run(build_decode, &steps[i], numbers[0] * steps[i].each * HEADS * size);
    }
}

static rt_value build_flash(trial *test, const void *context) {
    const int64_t *numbers = context;
    const rt_shape shape = RT_SHAPE(numbers[2], numbers[0], numbers[1]);
    const rt_shape table = RT_SHAPE(numbers[0], 2 * numbers[3] + 1);
    int32_t *ends = kept(2, sizeof *ends);
    ends[1] = (int32_t)numbers[2];
    const rt_value x = given_floats(test, random_floats(rt_shape_count(&shape)), shape);
    const rt_value offsets = given_integers(test, ends, RT_SHAPE(2));
    const rt_value relative =
        given_floats(test, numbers[3] > 0 ? random_floats(rt_shape_count(&table)) : NULL, table);
    const rt_attention_inputs in = {x, x, x, offsets, offsets, relative, RT_NONE};
    return rt_attention(test->graph, in, 1, true, RT_PRECISION_BF16);
}

int main(int count, char **arguments) {
    int64_t numbers[5] = {0};
    for (int i = 2; i < count && i < 7; i++) {
        numbers[i - 2] = strtol(arguments[i], NULL, 10);
    }
    /* The self-test is slow here, and matters only to planted kernels. */
    const char *tests =
        getenv("RT_HARNESS_KERNELS") != NULL ? "cuda.self_test=yes" : "cuda.self_test=no";
    CHECK(rig_open(&shared, SETTINGS("runtime.backend=cuda", tests, "cuda.choice_cache=none")));
    if (count > 1 && strcmp(arguments[1], "decode") == 0) {
        decode(numbers);
    } else {
        trial_run(build_flash, numbers, numbers[0] * numbers[1] * numbers[2]);
    }
    fputs(shared.notes, stderr);
    rig_close(&shared);
    return 0;
}
