/* Both attention ops against f64. */
#include "support/rig.h"

#include <math.h>

enum { SLOTS = 9, CAPACITY = 21, MOST_ROWS = 64 };
static const float scale = 0.4F;

typedef struct decoding {
    int64_t heads, groups, size;
    rt_precision precision;
    const float *table;
    const rt_stored *cache;
    double *past; /* [SLOTS, CAPACITY, 2 × groups, size] */
    int32_t filled[SLOTS];

    int64_t rows;
    float *joined; /* [rows, heads + 2 × groups, size] */
    int32_t slots[MOST_ROWS], positions[MOST_ROWS];
} decoding;

static rt_value build_cached(trial *test, const void *context) {
    const decoding *at = context;
    const rt_value joined =
        given_floats(test, at->joined, RT_SHAPE(at->rows, at->heads + 2 * at->groups, at->size));
    rt_cached_inputs in = {
        .query = rt_slice(test->graph, joined, 1, 0, at->heads),
        .key = rt_slice(test->graph, joined, 1, at->heads, at->groups),
        .value = rt_slice(test->graph, joined, 1, at->heads + at->groups, at->groups)};
    in.slots = given_integers(test, at->slots, RT_SHAPE(at->rows));
    in.positions = given_integers(test, at->positions, RT_SHAPE(at->rows));
    in.table = given_floats(test, at->table, RT_SHAPE(CAPACITY, at->size));
    return rt_cached_attention(test->graph, in, at->cache, scale);
}

static void add_row(decoding *at, int32_t slot, int32_t position) {
    at->slots[at->rows] = slot;
    at->positions[at->rows++] = position;
}

/* Some slots get one new token or several, some are reused from the start, and some rows are
 * padding. */
static void draw_step(decoding *at) {
    at->rows = 0;
    const uint32_t first = random_below(SLOTS);
    for (uint32_t i = 0, count = 1 + random_below(SLOTS); i < count; i++) {
        const int32_t slot = (int32_t)((first + 2 * i) % SLOTS);
        at->filled[slot] =
            at->filled[slot] == CAPACITY || random_below(16) == 0 ? 0 : at->filled[slot];
        for (uint32_t left = 1 + random_below(5); left > 0 && at->filled[slot] < CAPACITY; left--) {
            add_row(at, slot, at->filled[slot]++);
        }
        const int32_t strays[][2] = {{-1, 0}, {SLOTS, 0}, {slot, CAPACITY}, {slot, -1}};
        const uint32_t stray = random_below(12);
        if (stray < COUNT(strays)) {
            add_row(at, strays[stray][0], strays[stray][1]);
        }
    }
    /* Few bits in x and in the table make the turned keys exact, so they round to bf16 one way. */
    const int64_t count = at->rows * (at->heads + 2 * at->groups) * at->size;
    at->joined = random_floats(count);
    for (int64_t i = 0; i < count; i++) {
        at->joined[i] = rintf(at->joined[i] * 2048) / 2048;
    }
}

static void read_head(const decoding *at, int64_t row, int64_t head, double *out) {
    const float *x = at->joined + (row * (at->heads + 2 * at->groups) + head) * at->size;
    for (int64_t i = 0; i < at->size; i++) {
        out[i] = x[i];
    }
    if (at->table != NULL && head < at->heads + at->groups) {
        turn_head(x, at->table + at->positions[row] * at->size, at->size, out);
    }
    for (int64_t i = 0; i < at->size && head >= at->heads && at->precision == RT_PRECISION_BF16;
         i++) {
        out[i] = as_bf16(out[i]);
    }
}

static void expect_row(const decoding *at, int64_t row, double *expected) {
    const int64_t size = at->size;
    const int64_t stride = 2 * at->groups * size;
    const int64_t newest = at->positions[row];
    double *past = at->past + at->slots[row] * stride * CAPACITY;
    for (int64_t i = 0; i < 2 * at->groups; i++) {
        read_head(at, row, at->heads + i, past + newest * stride + i * size);
    }
    double *query = kept(size, sizeof *query);
    for (int64_t head = 0; head < at->heads; head++) {
        const double *keys = past + head / (at->heads / at->groups) * size;
        double weights[CAPACITY] = {0};
        read_head(at, row, head, query);
        for (int64_t i = 0; i < (newest + 1) * size; i++) {
            weights[i / size] += scale * query[i % size] * keys[i / size * stride + i % size];
        }
        softmax_of(weights, newest + 1);
        for (int64_t i = 0; i < (newest + 1) * size; i++) {
            expected[head * size + i % size] +=
                weights[i / size] * keys[i / size * stride + stride / 2 + i % size];
        }
    }
}

static void check_decoding(decoding at, bool turns) {
    if (turns) {
        float *table = random_table(CAPACITY, at.size);
        for (int64_t i = 0; i < CAPACITY * at.size; i++) {
            table[i] = rintf(table[i] * 1024) / 1024;
        }
        at.table = table;
    }
    rt_store *store = kept_store(&shared);
    at.cache =
        rt_store_cache(store, RT_SHAPE(SLOTS, CAPACITY, 2, at.groups, at.size), at.precision);
    CHECK(rt_store_commit(store, &last_error));
    at.past = kept(at.groups * at.size * 2 * SLOTS * CAPACITY, sizeof *at.past);
    for (int32_t step = 0; step < 14; step++) {
        draw_step(&at);
        const int64_t width = at.heads * at.size;
        double *expected = kept(at.rows * width, sizeof *expected);
        for (int64_t row = 0; row < at.rows; row++) {
            if ((uint32_t)at.slots[row] < SLOTS && (uint32_t)at.positions[row] < CAPACITY) {
                expect_row(&at, row, expected + row * width);
            }
        }
        CHECK_CLOSE(trial_run(&shared, build_cached, &at, at.rows * width), expected,
                    at.rows * width, 3e-6);
    }
    rig_forget();
}

static void cached_attention_matches_f64_over_many_steps(void **state) {
    (void)state;
    static const int64_t shapes[][3] = {{1, 1, 2},  {2, 2, 64}, {6, 3, 24},
                                        {4, 1, 32}, {3, 3, 7},  {2, 2, 130}};
    for (size_t i = 0; i < 2 * COUNT(shapes); i++) {
        const int64_t *shape = shapes[i / 2];
        const rt_precision precision = i % 2 == 0 ? RT_PRECISION_F32 : RT_PRECISION_BF16;
        check_decoding(
            (decoding){
                .heads = shape[0], .groups = shape[1], .size = shape[2], .precision = precision},
            shape[2] % 2 == 0 && shape[1] != 1);
    }
}

enum {
    QUERIES = 12,
    KEYS = 15,
    HEADS = 4,
    GROUPS = 2,
    SIZE = 6,
    VALUE_SIZE = 5,
    REACH = 2,
    LONGEST = 7,
    SEQUENCES = 5
};

/* Equal lengths, no queries, no keys, more keys, more queries; then tokens in no sequence. */
static const int32_t query_offsets[SEQUENCES + 1] = {0, 3, 3, 4, 7, 11};
static const int32_t key_offsets[SEQUENCES + 1] = {0, 3, 5, 5, 12, 14};

typedef struct packed {
    float (*query)[HEADS][SIZE], (*key)[GROUPS][SIZE], (*value)[GROUPS][VALUE_SIZE];
    float (*relative)[2 * REACH + 1], (*bias)[QUERIES][LONGEST];
    bool causal;
} packed;

static rt_value build_packed(trial *test, const void *context) {
    const packed *at = context;
    rt_attention_inputs in;
    in.query = given(test, at->query, RT_F32, RT_SHAPE(QUERIES, HEADS, SIZE));
    in.key = given(test, at->key, RT_F32, RT_SHAPE(KEYS, GROUPS, SIZE));
    in.value = given(test, at->value, RT_F32, RT_SHAPE(KEYS, GROUPS, VALUE_SIZE));
    in.query_offsets = given_integers(test, query_offsets, RT_SHAPE(SEQUENCES + 1));
    in.key_offsets = given_integers(test, key_offsets, RT_SHAPE(SEQUENCES + 1));
    in.relative = given(test, at->relative, RT_F32, RT_SHAPE(HEADS, 2 * REACH + 1));
    in.bias = given(test, at->bias, RT_F32, RT_SHAPE(HEADS, QUERIES, LONGEST));
    return rt_attention(test->graph, in, scale, at->causal);
}

static void expect_query(const packed *at, int32_t sequence, int32_t query, int32_t head,
                         double *expected) {
    const int32_t first = key_offsets[sequence];
    const int32_t position =
        key_offsets[sequence + 1] - first - (query_offsets[sequence + 1] - query);
    const int32_t count = at->causal ? position + 1 : key_offsets[sequence + 1] - first;
    const int32_t group = head / (HEADS / GROUPS);
    double weights[LONGEST] = {0};
    for (int32_t j = 0; j < count; j++) {
        for (int32_t i = 0; i < SIZE; i++) {
            weights[j] += (double)scale * at->query[query][head][i] * at->key[first + j][group][i];
        }
        const int32_t distance = (int32_t)fmin(fmax(j - position, -REACH), REACH);
        weights[j] += at->relative != NULL ? at->relative[head][REACH + distance] : 0;
        weights[j] += at->bias != NULL ? at->bias[head][query][j] : 0;
    }
    softmax_of(weights, count);
    for (int32_t i = 0; i < count * VALUE_SIZE; i++) {
        expected[i % VALUE_SIZE] +=
            weights[i / VALUE_SIZE] * at->value[first + i / VALUE_SIZE][group][i % VALUE_SIZE];
    }
}

static void packed_attention_matches_f64_with_every_mask_and_bias(void **state) {
    (void)state;
    enum { PLENTY = 512, RESULTS = QUERIES * HEADS * VALUE_SIZE };
    for (uint32_t choice = 0; choice < 8; choice++) {
        const packed at = {.query = (void *)random_floats(PLENTY),
                           .key = (void *)random_floats(PLENTY),
                           .value = (void *)random_floats(PLENTY),
                           .relative = (choice & 1U) != 0 ? (void *)random_floats(PLENTY) : NULL,
                           .bias = (choice & 2U) != 0 ? (void *)random_floats(PLENTY) : NULL,
                           .causal = (choice & 4U) != 0};
        double expected[RESULTS] = {0};
        for (int32_t sequence = 0; sequence < SEQUENCES; sequence++) {
            for (int32_t i = query_offsets[sequence] * HEADS;
                 i < query_offsets[sequence + 1] * HEADS; i++) {
                expect_query(&at, sequence, i / HEADS, i % HEADS,
                             expected + (int64_t)i * VALUE_SIZE);
            }
        }
        CHECK_CLOSE(trial_run(&shared, build_packed, &at, RESULTS), expected, RESULTS, 2e-6);
    }
}

int main(int count, char **arguments) {
    (void)count;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cached_attention_matches_f64_over_many_steps),
        cmocka_unit_test(packed_attention_matches_f64_with_every_mask_and_bias),
    };
    return rig_main(arguments, tests, COUNT(tests));
}
