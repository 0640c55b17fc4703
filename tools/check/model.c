/* A small decoder from end to end: a prompt in one pass, and then steps that share one program. */
#include "check/cases.h"

#include <math.h>

enum { LAYERS = 2, WIDTH = 48, HEADS = 2, SIZE = 24, INNER = 72, TOKENS = 20 };
enum { SEQUENCES = 3, PROMPT = 5, LENGTH = 12 };
static const float epsilon = 1e-5F;
static const float scale = 0.5F;

typedef struct weight {
    const float *values;
    int64_t outputs, inputs;
    const rt_stored *stored;
} weight;

typedef struct decoder {
    weight embedding, table, head;
    struct {
        weight joined, output, gate_up, down;
        const rt_stored *cache;
    } layers[LAYERS];
} decoder;

static weight declare(rt_store *store, const float *values, rt_shape shape, rt_weight_use use,
                      rt_precision precision) {
    return (weight){values, shape.extent[0], shape.extent[1],
                    rt_store_constant(store, values, shape, use, precision)};
}

static decoder make_decoder(rt_precision precision) {
    rt_store *store = kept_store();
#define MATRIX(outputs, inputs, use)                                                               \
    declare(store, random_weights(outputs, inputs), RT_SHAPE(outputs, inputs), use, precision)
    decoder net;
    net.embedding = MATRIX(TOKENS, WIDTH, RT_WEIGHT_ANY);
    net.head = MATRIX(TOKENS, WIDTH, RT_WEIGHT_LINEAR);
    net.table = declare(store, random_table(LENGTH, SIZE), RT_SHAPE(LENGTH, SIZE), RT_WEIGHT_ANY,
                        RT_PRECISION_F32);
    for (int32_t i = 0; i < LAYERS; i++) {
        net.layers[i].joined = MATRIX((int64_t)3 * WIDTH, WIDTH, RT_WEIGHT_LINEAR);
        net.layers[i].output = MATRIX(WIDTH, WIDTH, RT_WEIGHT_LINEAR);
        net.layers[i].gate_up = MATRIX((int64_t)2 * INNER, WIDTH, RT_WEIGHT_GATED);
        net.layers[i].down = MATRIX(WIDTH, INNER, RT_WEIGHT_LINEAR);
        net.layers[i].cache =
            rt_store_cache(store, RT_SHAPE(SEQUENCES, LENGTH, 2, HEADS, SIZE),
                           has_cache_precision(precision) ? precision : RT_PRECISION_BF16);
    }
    MUST(rt_store_commit(store, &checking->error));
    return net;
}

/* Its inputs are tokens, slots and positions. */
static void build(rt_graph *graph, const rt_shape *sizes, const void *context) {
    const decoder *net = context;
    const int64_t rows = sizes->extent[0];
    const rt_value tokens = rt_graph_input(graph, RT_I32, *sizes);
    rt_cached_inputs in = {.table = rt_graph_stored(graph, net->table.stored)};
    in.slots = rt_graph_input(graph, RT_I32, *sizes);
    in.positions = rt_graph_input(graph, RT_I32, *sizes);
    rt_value x = rt_get_rows(graph, rt_graph_stored(graph, net->embedding.stored), tokens);
    x = rt_cast(graph, x, RT_F32);
    for (int32_t i = 0; i < LAYERS; i++) {
        rt_value y = rt_rms_norm(graph, x, NULL, epsilon);
        y = rt_linear(graph, y, net->layers[i].joined.stored, (rt_epilogue){0});
        y = rt_reshape(graph, y, RT_SHAPE(rows, (int64_t)3 * HEADS, SIZE));
        in.query = rt_slice(graph, y, 1, 0, HEADS);
        in.key = rt_slice(graph, y, 1, HEADS, HEADS);
        in.value = rt_slice(graph, y, 1, (int64_t)2 * HEADS, HEADS);
        y = rt_cached_attention(graph, in, net->layers[i].cache, scale);
        y = rt_reshape(graph, y, RT_SHAPE(rows, WIDTH));
        x = rt_linear(graph, y, net->layers[i].output.stored, (rt_epilogue){.residual = x});
        y = rt_linear(graph, rt_rms_norm(graph, x, NULL, epsilon), net->layers[i].gate_up.stored,
                      (rt_epilogue){.activation = RT_ACTIVATION_SILU, .gated = true});
        x = rt_linear(graph, y, net->layers[i].down.stored, (rt_epilogue){.residual = x});
    }
    x = rt_rms_norm(graph, x, NULL, epsilon);
    rt_graph_output(graph, rt_linear(graph, x, net->head.stored, (rt_epilogue){0}));
}

/* The same in f64 */

static double *project(const weight *by, const double *x, bool is_normed) {
    double *in = memcpy(kept(by->inputs, sizeof *in), x, (size_t)by->inputs * sizeof *x);
    double *out = kept(by->outputs, sizeof *out);
    if (is_normed) {
        normalise(in, by->inputs, epsilon, false);
    }
    for (int64_t i = 0; i < by->outputs * by->inputs; i++) {
        out[i / by->inputs] += by->values[i] * in[i % by->inputs];
    }
    return out;
}

static void add_to(double *x, const double *term) {
    for (int32_t i = 0; i < WIDTH; i++) {
        x[i] += term[i];
    }
}

/* past: each position's queries, keys and values, of which the newest are not turned yet */
static double *attend(const decoder *net, double *const *past, int64_t newest) {
    for (int64_t head = 0; head < (int64_t)2 * HEADS; head++) {
        float given[SIZE];
        for (int32_t i = 0; i < SIZE; i++) {
            given[i] = (float)past[newest][head * SIZE + i];
        }
        turn_head(given, net->table.values + newest * SIZE, SIZE, past[newest] + head * SIZE);
    }
    double *mixed = kept(WIDTH, sizeof *mixed);
    for (int32_t first = 0; first < WIDTH; first += SIZE) {
        double weights[LENGTH] = {0};
        for (int64_t i = 0; i < (newest + 1) * SIZE; i++) {
            const int64_t channel = first + i % SIZE;
            weights[i / SIZE] += scale * past[newest][channel] * past[i / SIZE][WIDTH + channel];
        }
        softmax_of(weights, newest + 1);
        for (int64_t i = 0; i < (newest + 1) * SIZE; i++) {
            const int64_t channel = first + i % SIZE;
            mixed[channel] += weights[i / SIZE] * past[i / SIZE][channel + WIDTH + WIDTH];
        }
    }
    return mixed;
}

static void expect_sequence(const decoder *net, const int32_t *tokens, double **logits) {
    double *past[LAYERS][LENGTH];
    for (int64_t position = 0; position < LENGTH; position++) {
        double x[WIDTH];
        for (int32_t i = 0; i < WIDTH; i++) {
            x[i] = net->embedding.values[tokens[position] * WIDTH + i];
        }
        for (int32_t layer = 0; layer < LAYERS; layer++) {
            past[layer][position] = project(&net->layers[layer].joined, x, true);
            add_to(x,
                   project(&net->layers[layer].output, attend(net, past[layer], position), false));
            double *gates = project(&net->layers[layer].gate_up, x, true);
            for (int32_t i = 0; i < INNER; i++) {
                gates[i] = activated(gates[i], RT_ACTIVATION_SILU) * gates[INNER + i];
            }
            add_to(x, project(&net->layers[layer].down, gates, false));
        }
        logits[position] = project(&net->head, x, true);
    }
}

static void check_decoder(rt_precision precision, double bound) {
    const decoder net = make_decoder(precision);
    int32_t tokens[SEQUENCES][LENGTH];
    double *expected[SEQUENCES][LENGTH];
    for (int32_t slot = 0; slot < SEQUENCES; slot++) {
        for (int32_t i = 0; i < LENGTH; i++) {
            tokens[slot][i] = (int32_t)random_below(TOKENS);
        }
        expect_sequence(&net, tokens[slot], expected[slot]);
    }
    rt_program *program = kept_program(build, &net);
    double wrong = 0;
    double whole = 0;
    for (int32_t first = 0, each = PROMPT; first < LENGTH; first += each, each = 1) {
        const int32_t rows = SEQUENCES * each;
        int32_t feed[3][SEQUENCES * PROMPT];
        for (int32_t row = 0; row < rows; row++) {
            feed[1][row] = (row / each + first) % SEQUENCES;
            feed[2][row] = first + row % each;
            feed[0][row] = tokens[feed[1][row]][feed[2][row]];
        }
        float found[SEQUENCES * PROMPT][TOKENS];
        const rt_source inputs[] = {
            {feed[0], sizeof feed[0]}, {feed[1], sizeof feed[1]}, {feed[2], sizeof feed[2]}};
        MUST(rt_program_run(program, RT_SHAPE(rows), inputs, 3, &(rt_target){found, sizeof found},
                            1, &checking->error));
        for (int32_t i = 0; i < rows * TOKENS; i++) {
            const double right = expected[feed[1][i / TOKENS]][feed[2][i / TOKENS]][i % TOKENS];
            wrong += pow(found[i / TOKENS][i % TOKENS] - right, 2);
            whole += right * right;
        }
    }
    checking->cases++;
    if (!(sqrt(wrong / whole) < bound)) {
        check_fail("the logits are %.2g from the reference, and the bound is %g",
                   sqrt(wrong / whole), bound);
    }
    forget();
}

void check_model(void) {
    check_decoder(RT_PRECISION_F32, 1e-4);
    if (has_precision(RT_PRECISION_BF16)) {
        check_decoder(RT_PRECISION_BF16, 3e-2);
    }
    if (has_precision(RT_PRECISION_INT8)) {
        check_decoder(RT_PRECISION_INT8, 6e-2);
    }
}
