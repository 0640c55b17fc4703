/* The primitives whose every output element comes from the same place in their inputs. */
#include "primitives/walk.h"
#include "rt/philox.h"

#include <math.h>

static int32_t saturate(double value) {
    return isnan(value) ? 0 : (int32_t)fmax(INT32_MIN, fmin(INT32_MAX, value));
}

static void copy_run(const cpu_step *step, const run *at) {
    word spare[RUN];
    const word *x = load_run(&step->in[0], at, spare);
    const bool from_integer = step->in[0].dtype == RT_I32;
    void *out = address_of(&step->out, at->index);
    if (step->out.dtype == RT_BF16) {
        for (int64_t i = 0; i < at->count; i++) {
            ((uint16_t *)out)[i] = rt_bf16_round(from_integer ? (float)x[i].integer : x[i].real);
        }
    } else if (from_integer == (step->out.dtype == RT_I32)) {
        memcpy(out, x, (size_t)at->count * sizeof *x);
    } else {
        for (int64_t i = 0; i < at->count; i++) {
            ((word *)out)[i] = from_integer ? (word){.real = (float)x[i].integer}
                                            : (word){.integer = saturate(x[i].real)};
        }
    }
}

static void iota_run(const cpu_step *step, const run *at) {
    const int32_t axis = step->attributes.iota.axis;
    word *out = address_of(&step->out, at->index);
    for (int64_t i = 0; i < at->count; i++) {
        const int64_t index = at->index[axis] + (axis == step->out.rank - 1 ? i : 0);
        const double value =
            step->attributes.iota.start + step->attributes.iota.step * (double)index;
        out[i] = step->out.dtype == RT_I32 ? (word){.integer = saturate(value)}
                                           : (word){.real = (float)value};
    }
}

static float negate(float x) { return -x; }

static void unary_run(const cpu_step *step, const run *at) {
    static float (*const functions[])(float) = {
        [RT_UNARY_NEGATE] = negate, [RT_UNARY_ABS] = fabsf,  [RT_UNARY_EXP] = expf,
        [RT_UNARY_LOG] = logf,      [RT_UNARY_SQRT] = sqrtf, [RT_UNARY_SIN] = sinf,
        [RT_UNARY_COS] = cosf,      [RT_UNARY_TANH] = tanhf, [RT_UNARY_ERF] = erff,
        [RT_UNARY_FLOOR] = floorf};
    word spare[RUN];
    const word *x = load_run(&step->in[0], at, spare);
    word *out = address_of(&step->out, at->index);
    for (int64_t i = 0; i < at->count; i++) {
        out[i].real = functions[step->attributes.unary](x[i].real);
    }
}

static uint32_t divide_integers(int32_t a, int32_t b) {
    return b == 0 ? 0 : (uint32_t)((int64_t)a / b);
}

/* X(function, the member of a word that it sets, its value) for f32, then for i32 */
#define REAL_FUNCTIONS(X)                                                                          \
    X(ADD, real, a[i].real + b[i].real)                                                            \
    X(SUBTRACT, real, a[i].real - b[i].real)                                                       \
    X(MULTIPLY, real, a[i].real *b[i].real)                                                        \
    X(DIVIDE, real, a[i].real / b[i].real)                                                         \
    X(MIN, real, real_min(a[i].real, b[i].real))                                                   \
    X(MAX, real, real_max(a[i].real, b[i].real))                                                   \
    X(LESS, integer, a[i].real < b[i].real)                                                        \
    X(LESS_EQUAL, integer, a[i].real <= b[i].real)                                                 \
    X(EQUAL, integer, a[i].real == b[i].real)

#define INTEGER_FUNCTIONS(X)                                                                       \
    X(ADD, bits, a[i].bits + b[i].bits)                                                            \
    X(SUBTRACT, bits, a[i].bits - b[i].bits)                                                       \
    X(MULTIPLY, bits, a[i].bits *b[i].bits)                                                        \
    X(DIVIDE, bits, divide_integers(a[i].integer, b[i].integer))                                   \
    X(MIN, integer, (int32_t)smaller(a[i].integer, b[i].integer))                                  \
    X(MAX, integer, (int32_t)larger(a[i].integer, b[i].integer))                                   \
    X(LESS, integer, a[i].integer < b[i].integer)                                                  \
    X(LESS_EQUAL, integer, a[i].integer <= b[i].integer)                                           \
    X(EQUAL, integer, a[i].integer == b[i].integer)

#define BINARY_CASE(function, member, value)                                                       \
    case RT_BINARY_##function:                                                                     \
        for (int64_t i = 0; i < count; i++) {                                                      \
            out[i].member = (value);                                                               \
        }                                                                                          \
        break;

static void binary_run(const cpu_step *step, const run *at) {
    word spare[2][RUN];
    const word *a = load_run(&step->in[0], at, spare[0]);
    const word *b = load_run(&step->in[1], at, spare[1]);
    word *out = address_of(&step->out, at->index);
    const int64_t count = at->count;
    if (step->in[0].dtype == RT_I32) {
        switch (step->attributes.binary) { INTEGER_FUNCTIONS(BINARY_CASE) }
    } else {
        switch (step->attributes.binary) { REAL_FUNCTIONS(BINARY_CASE) }
    }
}

static void select_run(const cpu_step *step, const run *at) {
    word spare[3][RUN];
    const word *condition = load_run(&step->in[0], at, spare[0]);
    const word *a = load_run(&step->in[1], at, spare[1]);
    const word *b = load_run(&step->in[2], at, spare[2]);
    word *out = address_of(&step->out, at->index);
    for (int64_t i = 0; i < at->count; i++) {
        out[i].bits = condition[i].bits != 0 ? a[i].bits : b[i].bits;
    }
}

static void random_run(const cpu_step *step, const run *at) {
    word spare[4][RUN];
    const word *parts[4];
    for (int32_t part = 0; part < 4; part++) {
        parts[part] = load_run(&step->in[1 + part], at, spare[part]);
    }
    const uint64_t key = wide_at(&step->in[0], 0);
    word *out = address_of(&step->out, at->index);
    for (int64_t i = 0; i < at->count; i++) {
        const rt_philox_words counter = {
            {parts[0][i].bits, parts[1][i].bits, parts[2][i].bits, parts[3][i].bits}};
        out[i].real = rt_philox_uniform(key, counter);
    }
}

#define BY_RUNS(op)                                                                                \
    void cpu_##op(const cpu_step *step, cpu_worker *worker) {                                      \
        for_each_run(step, worker, op##_run);                                                      \
    }

BY_RUNS(copy)
BY_RUNS(iota)
BY_RUNS(unary)
BY_RUNS(binary)
BY_RUNS(select)
BY_RUNS(random)
