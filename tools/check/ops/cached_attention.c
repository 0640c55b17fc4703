/* Cached attention against f64. */
#include "check/cases.h"
#include "graph/graph.h"

#include <math.h>

enum { SLOTS = 5, CAPACITY = 101, LONG_RUN = 45, MOST_ROWS = SLOTS * (LONG_RUN + 1) };
static const float scale = 0.4F;

typedef struct decoding {
    int64_t heads, groups, size;
    rt_precision precision; /* the cache's */
    bool is_narrow;         /* the op's precision is bf16, which holds the inputs */
    /* Queries are 2^exponent times as large as they seem, and keys and values as much smaller. */
    int exponent;
    const float *table;
    int64_t still; /* for int8: the table's pair that has no angle */
    const rt_stored *cache;
    double *past; /* [SLOTS, CAPACITY, 2 × groups, size] */
    int32_t filled[SLOTS];

    int32_t hint; /* true or not, it must change no result */
    int64_t rows;
    float *joined; /* [rows, heads + 2 × groups, size] */
    int32_t slots[MOST_ROWS], positions[MOST_ROWS];
} decoding;

static rt_value build_cached(trial *test, const void *context) {
    const decoding *at = context;
    const rt_shape shape = RT_SHAPE(at->rows, at->heads + 2 * at->groups, at->size);
    float *scaled = kept(rt_shape_count(&shape), sizeof *scaled);
    for (int64_t i = 0; i < rt_shape_count(&shape); i++) {
        const bool is_query = i / at->size % shape.extent[1] < at->heads;
        scaled[i] = ldexpf(at->joined[i], is_query ? at->exponent : -at->exponent);
    }
    const rt_value joined = given_floats(test, scaled, shape);
    rt_cached_inputs in = {
        .query = rt_slice(test->graph, joined, 1, 0, at->heads),
        .key = rt_slice(test->graph, joined, 1, at->heads, at->groups),
        .value = rt_slice(test->graph, joined, 1, at->heads + at->groups, at->groups)};
    in.slots = given_integers(test, at->slots, RT_SHAPE(at->rows));
    in.positions = given_integers(test, at->positions, RT_SHAPE(at->rows));
    in.table = given_floats(test, at->table, RT_SHAPE(CAPACITY, at->size));
    in.longest_run = at->hint;
    return rt_cached_attention_in(test->graph, in, at->cache, scale,
                                  at->is_narrow ? RT_PRECISION_BF16 : RT_PRECISION_F32);
}

static void add_row(decoding *at, int32_t slot, int32_t position) {
    at->slots[at->rows] = slot;
    at->positions[at->rows++] = position;
}

/* Gives each key and value a largest magnitude of 127 times a power of two, in a pair of channels
 * that is not turned. Its multiples are then exact, and every number rounds one way. */
static void fix_scales(const decoding *at) {
    for (int64_t i = 0; i < at->rows * (at->heads + 2 * at->groups); i++) {
        if (i % (at->heads + 2 * at->groups) < at->heads) {
            continue;
        }
        float *head = at->joined + i * at->size;
        head[at->table == NULL ? random_below((uint32_t)at->size)
                               : at->still + at->size / 2 * random_below(2)] =
            (random_below(2) == 0 ? 127.0F : -127.0F) / 64;
        const int exponent = -(int)random_below(3);
        for (int64_t channel = 0; channel < at->size; channel++) {
            head[channel] = ldexpf(head[channel], exponent);
        }
    }
}

/* Some slots get one new token or several, some are reused from the start, and some rows are
 * padding. */
static void draw_step(decoding *at, uint32_t count) {
    at->rows = 0;
    at->hint = (int32_t)random_below(at->is_narrow ? 10 : 3);
    const uint32_t longest =
        random_below(3) == 0 ? LONG_RUN : 1 + random_below(at->is_narrow ? 10 : 5);
    const uint32_t first = random_below(SLOTS);
    for (uint32_t i = 0; i < count; i++) {
        const int32_t slot = (int32_t)((first + 2 * i) % SLOTS);
        at->filled[slot] =
            at->filled[slot] == CAPACITY || random_below(16) == 0 ? 0 : at->filled[slot];
        for (uint32_t left = 1 + random_below(longest); left > 0 && at->filled[slot] < CAPACITY;
             left--) {
            add_row(at, slot, at->filled[slot]++);
        }
        const int32_t strays[][2] = {{-1, 0}, {SLOTS, 0}, {slot, CAPACITY}, {slot, -1}};
        const uint32_t stray = random_below(12);
        if (stray < COUNT_OF(strays)) {
            add_row(at, strays[stray][0], strays[stray][1]);
        }
    }
    /* Few bits in x and in the table make the turned keys exact, so they round to bf16 one way. */
    const int64_t total = at->rows * (at->heads + 2 * at->groups) * at->size;
    at->joined = random_floats(total);
    const float steps = at->is_narrow ? 128 : 2048;
    for (int64_t i = 0; i < total; i++) {
        at->joined[i] = rintf(at->joined[i] * steps) / steps;
    }
    if (at->precision == RT_PRECISION_INT8) {
        fix_scales(at);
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
    double peak = 0;
    for (int64_t i = 0; i < at->size; i++) {
        peak = fmax(peak, fabs(out[i]));
    }
    const rt_dtype held_as = head < at->heads ? RT_F32 : at->cache->tensor.dtype;
    for (int64_t i = 0; i < at->size && held_as != RT_F32; i++) {
        out[i] = held_as == RT_BF16 ? as_bf16(out[i]) : rint(out[i] * 127 / peak) * peak / 127;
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
        at.still = at.precision == RT_PRECISION_INT8 ? random_below((uint32_t)at.size / 2) : 0;
        for (int64_t i = 0; i < CAPACITY && at.precision == RT_PRECISION_INT8; i++) {
            table[i * at.size + at.still] = 1;
            table[i * at.size + at.still + at.size / 2] = 0;
        }
        at.table = table;
    }
    rt_store *store = kept_store();
    at.cache =
        rt_store_cache(store, RT_SHAPE(SLOTS, CAPACITY, 2, at.groups, at.size), at.precision);
    MUST(rt_store_commit(store, &checking->error));
    at.past = kept(at.groups * at.size * 2 * SLOTS * CAPACITY, sizeof *at.past);
    for (int32_t step = 0; step < 12; step++) {
        draw_step(&at, step == 5 ? 0 : 1 + random_below(SLOTS));
        const int64_t width = at.heads * at.size;
        double *expected = kept(at.rows * width, sizeof *expected);
        for (int64_t row = 0; row < at.rows; row++) {
            if ((uint32_t)at.slots[row] < SLOTS && (uint32_t)at.positions[row] < CAPACITY) {
                expect_row(&at, row, expected + row * width);
            }
        }
        float *found = trial_run(build_cached, &at, at.rows * width);
        for (int64_t i = 0; i < at.rows * width; i++) {
            found[i] = ldexpf(found[i], at.exponent);
        }
        /* In bf16, the query and the weights may each be out by 2⁻⁸. */
        check_close(found, expected, at.rows * width, at.is_narrow ? 0x1p-7 : 3e-6);
    }
    forget();
}

void check_cached_attention(void) {
    static const int64_t shapes[][3] = {{1, 1, 2},   {2, 2, 64}, {6, 3, 24},  {4, 1, 32}, {3, 3, 7},
                                        {2, 2, 130}, {2, 2, 96}, {2, 1, 128}, {1, 1, 16}};
    for (rt_precision each = RT_PRECISION_F32; has_cache_precision(each); each++) {
        for (size_t i = 0; i < COUNT_OF(shapes); i++) {
            const int64_t *shape = shapes[i];
            check_decoding(
                (decoding){
                    .heads = shape[0], .groups = shape[1], .size = shape[2], .precision = each},
                shape[2] % 2 == 0 && shape[1] != 1);
        }
    }
    /* bf16 has the range of f32, which a product in fp16 would lose. */
    static const int32_t narrow[][4] = {{2, 2, 64, 0},  {3, 1, 32, 0},   {2, 2, 32, 30},
                                        {4, 2, 128, 0}, {1, 1, 64, -30}, {2, 2, 24, 0}};
    for (rt_precision each = RT_PRECISION_BF16; has_cache_precision(each); each++) {
        for (size_t i = 0; i < COUNT_OF(narrow); i++) {
            const int32_t *row = narrow[i];
            check_decoding((decoding){row[0], row[1], row[2], each, true, .exponent = row[3]},
                           row[1] != 1);
        }
    }
}
