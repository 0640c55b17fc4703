/* Ops in a row, which a backend may join, or hand from one to the next as bf16. Each chain must
 * give what its links give alone, and those are checked against f64 elsewhere. */
#include "check/cases.h"

#include <math.h>

enum { ROWS = 9, HEADS = 2 };

typedef enum link_kind {
    NORM,
    SUM_NORM,
    GLU,
    ROPE,
    SOFTMAX,
    ATTENTION,
    CACHED,
    GET_ROWS,
    JOIN,
    LOG_PROBABILITY,
    ACTIVATE,
    DROPOUT,
    ACTIVATE_GRADIENT,
    NORM_GRADIENT,
    ATTENTION_GRADIENT,
    LINEAR,
    BIASED,
    GATED,
    LINKS
} link_kind;

typedef struct chain {
    link_kind kind;
    int64_t width;
    const float *x, *table; /* [ROWS, 3 × width] and [ROWS, width / HEADS] */
    const rt_stored *identity, *weight, *gate_up, *bias, *cache;
    const rt_stored *feed; /* NULL, or an identity that x goes through first */
    bool is_rounded;       /* a bf16 product with the identity follows */
    bool is_kept;          /* and the link's own result is taken off that again */
} chain;

static rt_value one_sequence(rt_graph *graph) {
    return rt_multiply(graph, rt_range(graph, 2), rt_integer(graph, ROWS));
}

static rt_value add_training_link(rt_graph *graph, link_kind kind, const rt_value *parts,
                                  const rt_value *heads) {
    switch (kind) {
    case ACTIVATE:
        return rt_activate(graph, parts[0], RT_ACTIVATION_GELU);
    case DROPOUT:
        return RT_ADD_OP(graph, RT_OP_DROPOUT, (.dropout = {0.3F, 1}), parts[0], rt_range(graph, 2),
                         rt_range(graph, ROWS), rt_integer(graph, 3));
    case ACTIVATE_GRADIENT:
        return RT_ADD_OP(graph, RT_OP_ACTIVATE_GRADIENT, (.linear = {RT_ACTIVATION_SILU, false, 1}),
                         parts[0], parts[1]);
    case NORM_GRADIENT:
        return RT_ADD_OP(graph, RT_OP_NORM_GRADIENT, (.norm = {0.01F, true}), parts[0], RT_NONE,
                         parts[1]);
    default: {
        const rt_value offsets = one_sequence(graph);
        return RT_ADD_OP(graph, RT_OP_ATTENTION_GRADIENT,
                         (.attention = {1, true, RT_PRECISION_BF16, 0}), heads[0], heads[1],
                         heads[2], offsets, offsets, heads[1]);
    }
    }
}

static rt_value add_link(trial *test, const chain *at) {
    rt_graph *graph = test->graph;
    const int64_t size = at->width / HEADS;
    rt_value qkv = given_floats(test, at->x, RT_SHAPE(ROWS, 3 * at->width));
    qkv = at->feed != NULL ? rt_linear(graph, qkv, at->feed, (rt_epilogue){0}) : qkv;
    const rt_value table = given_floats(test, at->table, RT_SHAPE(ROWS, size));
    rt_value parts[3];
    rt_value heads[3];
    for (int32_t i = 0; i < 3; i++) {
        parts[i] = rt_slice(graph, qkv, 1, i * at->width, at->width);
        heads[i] = rt_reshape(graph, parts[i], RT_SHAPE(ROWS, HEADS, size));
    }
    const rt_value positions = rt_range(graph, ROWS);
    switch (at->kind) {
    case NORM:
        return rt_rms_norm(graph, parts[0], at->bias, 0.01F);
    case SUM_NORM:
        return rt_layer_norm(graph, rt_add(graph, parts[0], parts[1]), at->bias, at->bias, 0.01F);
    case GLU:
        return rt_glu(graph, rt_slice(graph, qkv, 1, 0, 2 * at->width), RT_ACTIVATION_GELU);
    case ROPE:
        return rt_rope(graph, heads[0], positions, table);
    case SOFTMAX:
        return rt_softmax(graph, parts[0]);
    case ATTENTION: {
        const rt_value offsets = one_sequence(graph);
        const rt_attention_inputs in = {rt_rope(graph, heads[0], positions, table),
                                        heads[1],
                                        heads[2],
                                        offsets,
                                        offsets,
                                        RT_NONE,
                                        RT_NONE};
        return rt_attention(graph, in, 1, false, RT_PRECISION_BF16);
    }
    case CACHED: {
        const rt_value slots = rt_broadcast(graph, rt_integer(graph, 0), RT_SHAPE(ROWS));
        return rt_cached_attention(
            graph, (rt_cached_inputs){heads[0], heads[1], heads[2], slots, positions, table, 0},
            at->cache, 1);
    }
    case GET_ROWS:
        return rt_gather_rows(graph, parts[1], rt_subtract(graph, rt_integer(graph, 7), positions));
    case JOIN:
        /* The middle part is f32, whatever the others are. */
        return RT_ADD_OP(graph, RT_OP_JOIN, (.words = {0}), rt_slice(graph, parts[2], 1, 0, 8),
                         rt_slice(graph, table, 1, 0, 8),
                         rt_slice(graph, parts[0], 1, 0, at->width - 16));
    case LOG_PROBABILITY:
        return rt_log_probability(
            graph, rt_reshape(graph, qkv, RT_SHAPE(ROWS * at->width, 3)),
            rt_broadcast(graph, rt_integer(graph, 1), RT_SHAPE(ROWS * at->width)));
    case LINEAR:
        return rt_linear(graph, parts[0], at->weight, (rt_epilogue){.scale = 0.5F});
    case BIASED:
        return rt_linear(graph, parts[0], at->weight,
                         (rt_epilogue){.bias = at->bias, .residual = parts[1]});
    case GATED:
        return rt_linear(graph, parts[0], at->gate_up,
                         (rt_epilogue){.activation = RT_ACTIVATION_SILU, .gated = true});
    default:
        return add_training_link(graph, at->kind, parts, heads);
    }
}

static rt_value build(trial *test, const void *context) {
    const chain *at = context;
    const rt_value linked = rt_reshape(test->graph, add_link(test, at), RT_SHAPE(ROWS, at->width));
    const rt_value rounded =
        at->is_rounded ? rt_linear(test->graph, linked, at->identity, (rt_epilogue){0}) : linked;
    return at->is_kept ? rt_subtract(test->graph, rounded, linked) : rounded;
}

static chain make_chain(link_kind kind, int64_t width, bool is_fed) {
    chain result = {.kind = kind,
                    .width = width,
                    .x = random_floats(width * 3 * ROWS),
                    .table = random_table(ROWS, width / HEADS)};
    rt_store *store = kept_store();
    result.identity = identity_of(store, width);
    result.feed = is_fed ? identity_of(store, 3 * width) : NULL;
    result.weight = rt_store_constant(store, random_weights(width, width), RT_SHAPE(width, width),
                                      RT_WEIGHT_LINEAR, RT_PRECISION_BF16);
    result.gate_up =
        rt_store_constant(store, random_weights(2 * width, width), RT_SHAPE(2 * width, width),
                          RT_WEIGHT_GATED, RT_PRECISION_BF16);
    result.bias = rt_store_constant(store, random_floats(width), RT_SHAPE(width), RT_WEIGHT_ANY,
                                    RT_PRECISION_F32);
    result.cache =
        rt_store_cache(store, RT_SHAPE(1, ROWS, 2, HEADS, width / HEADS), RT_PRECISION_BF16);
    MUST(rt_store_commit(store, &checking->error));
    return result;
}

static void a_value_is_rounded_only_for_those_who_round_it(void) {
    static const int64_t widths[] = {48, 20, 32};
    for (int32_t choice = 0; choice < 5 * LINKS; choice++) {
        /* A fed link reads numbers that bf16 holds exactly, in whichever type they come. */
        chain at = make_chain((link_kind)(choice / 5), widths[choice % 5 % 3], choice % 5 >= 2);
        const int64_t count = ROWS * at.width;
        const float *alone = trial_run(build, &at, count);
        double *rounded = kept(2 * count, sizeof *rounded);
        double *differences = rounded + count;
        for (int64_t i = 0; i < count; i++) {
            rounded[i] = as_bf16(alone[i]);
            differences[i] = rounded[i] - alone[i];
        }
        /* A product may be rounded before its epilogue too: up to three more roundings of 2⁻⁸. */
        at.is_rounded = true;
        check_close(trial_run(build, &at, count), rounded, count, at.kind >= LINEAR ? 0x1p-6 : 0);
        at.is_kept = true;
        check_close(trial_run(build, &at, count), differences, count, 0);
        forget();
    }
}

typedef struct adding {
    int64_t width;
    const float *a, *b;
} adding;

/* The sum's inputs die at the sum, so the norm's result could take their memory. */
static rt_value build_residual(trial *test, const void *context) {
    const adding *at = context;
    const rt_value a = given_floats(test, at->a, RT_SHAPE(ROWS, at->width));
    const rt_value b = given_floats(test, at->b, RT_SHAPE(ROWS, at->width));
    const rt_value first = rt_slice(test->graph, a, 0, 1, ROWS - 1);
    const rt_value sum = rt_add(test->graph, first, rt_slice(test->graph, b, 0, 0, ROWS - 1));
    return rt_subtract(test->graph, rt_rms_norm(test->graph, sum, NULL, 0), sum);
}

static void a_sum_and_its_norm_are_both_kept(void) {
    static const int64_t widths[] = {7, 64, 4100};
    for (size_t w = 0; w < COUNT_OF(widths); w++) {
        const int64_t width = widths[w];
        const adding at = {width, random_floats(ROWS * width), random_floats(ROWS * width)};
        const int64_t count = (ROWS - 1) * width;
        double *expected = kept(count, sizeof *expected);
        double squares[ROWS] = {0};
        for (int64_t i = 0; i < count; i++) {
            expected[i] = (double)at.a[width + i] + at.b[i];
            squares[i / width] += expected[i] * expected[i] / (double)width;
        }
        for (int64_t i = 0; i < count; i++) {
            expected[i] = expected[i] / sqrt(squares[i / width]) - expected[i];
        }
        check_close(trial_run(build_residual, &at, count), expected, count, 5e-6);
    }
}

void check_chains(void) {
    if (has_precision(RT_PRECISION_BF16)) {
        a_value_is_rounded_only_for_those_who_round_it();
    }
    a_sum_and_its_norm_are_both_kept();
}
