#include "step.h"
#include "rt/ops.h"

#include <math.h>

/* The column of the first input that holds a member of step_input. */
#define COLUMN_OF(member) ((int64_t)(offsetof(step_input, member) / sizeof(int32_t)))

/* The most rows of a step whose logits go to the host. */
enum { MOST_OBSERVED_ROWS = 2048 };

rt_status slots_declare(const rt_network *network, int64_t slots, int64_t capacity, bool speculates,
                        slot_state *state, rt_error *error) {
    RT_TRY(state_declare(network, slots, capacity, &state->sequences, error));
    rt_store *store = state->sequences.store;
    state->last_tokens = rt_store_state(store, RT_I32, RT_SHAPE(slots));
    state->leads = state->stems = state->near = state->far = state->biases = NULL;
    if (speculates) {
        state->leads = rt_store_state(store, RT_I32, RT_SHAPE(slots));
        state->stems = rt_store_state(store, RT_I32, RT_SHAPE(slots));
        state->near = rt_store_state(store, RT_F32, RT_SHAPE(NEAR_CONTEXTS, BASE_COUNT));
        state->far = rt_store_state(store, RT_F32, RT_SHAPE(DRAFT_CONTEXTS, BASE_COUNT));
        state->biases = rt_store_state(store, RT_F32, RT_SHAPE(slots, BASE_COUNT));
    }
    return rt_store_check(store, error);
}

static rt_value recall(rt_graph *graph, const rt_stored *by_slot, rt_value slots) {
    return rt_gather(graph, rt_graph_stored(graph, by_slot), 0, slots);
}

static void keep(rt_graph *graph, const rt_stored *by_slot, rt_value slots, rt_value values) {
    rt_scatter(graph, rt_graph_stored(graph, by_slot), 0, slots, values, false);
}

void build_admission(rt_graph *graph, const rt_shape *sizes, const void *state) {
    const slot_state *kept = state;
    const rt_value slots = build_start(graph, &kept->sequences, sizes->extent[0]);
    if (kept->leads != NULL) {
        keep(graph, kept->leads, slots, rt_broadcast(graph, rt_integer(graph, 0), *sizes));
    }
}

/* Packing shares out a step's rows among its reads, each of which takes its first few. The rows
 * that are likeliest to be kept come first, whichever read they belong to. */

/* A row's rank is 0 if it must run, rises as it gets less likely to be kept, and is NEVER_RUN if it
 * is of no use. */
enum { NEVER_RUN = 24 };

typedef struct packing {
    rt_value lengths; /* [reads]: the rows that each has */
    rt_value places;  /* [reads × rows]: where each row is in the step, or −1 */
    rt_value sources; /* [room]: the reverse, with −1 for padding */
} packing;

static rt_value count_true(rt_graph *graph, rt_value flags) {
    return rt_reduce(graph, RT_BINARY_ADD, flags);
}

/* ranks: i32 [reads, rows], which never fall along a read. At most `room` are 0. */
static packing pack_rows(rt_graph *graph, rt_value ranks, int64_t room) {
    const int64_t reads = rt_extent(graph, ranks, 0);
    const int64_t rows = rt_extent(graph, ranks, 1);
    const rt_value most = rt_integer(graph, room);
    const rt_value none = rt_integer(graph, -1);

    /* The rows up to each rank, summed in two stages so that no line is very long */
    const rt_value limits =
        rt_reshape(graph, rt_range(graph, NEVER_RUN), RT_SHAPE(NEVER_RUN, 1, 1));
    rt_value totals =
        count_true(graph, rt_less_equal(graph, rt_transpose(graph, ranks, 0, 1), limits));
    totals = count_true(graph, rt_reshape(graph, totals, RT_SHAPE(NEVER_RUN, rows)));
    totals = rt_reshape(graph, totals, RT_SHAPE(NEVER_RUN));

    /* All rows below rank `cut` fit. Those of that rank fill what is left, in the reads' order. */
    const rt_value cut =
        count_true(graph, rt_less_equal(graph, rt_slice(graph, totals, 0, 0, NEVER_RUN - 1), most));
    const rt_value sure =
        rt_reshape(graph, count_true(graph, rt_less(graph, ranks, cut)), RT_SHAPE(reads));
    const rt_value tied =
        rt_reshape(graph, count_true(graph, rt_equal(graph, ranks, cut)), RT_SHAPE(reads));
    const rt_value sure_ends = rt_prefix_sum(graph, sure);
    const rt_value tied_ends = rt_prefix_sum(graph, tied);
    const rt_value left = rt_subtract(graph, most, rt_slice(graph, sure_ends, 0, reads - 1, 1));
    const rt_value given_before = rt_min(graph, rt_subtract(graph, tied_ends, tied), left);
    const rt_value starts = rt_add(graph, rt_subtract(graph, sure_ends, sure), given_before);

    packing packed;
    packed.lengths =
        rt_add(graph, sure, rt_min(graph, tied, rt_subtract(graph, left, given_before)));
    const rt_value offsets = rt_range(graph, rows);
    const rt_value has_place = rt_less(graph, offsets, rt_column(graph, packed.lengths));
    packed.places =
        rt_select(graph, has_place, rt_add(graph, rt_column(graph, starts), offsets), none);
    packed.places = rt_reshape(graph, packed.places, RT_SHAPE(reads * rows));
    packed.sources = rt_scatter(graph, rt_broadcast(graph, none, RT_SHAPE(room)), 0, packed.places,
                                rt_range(graph, reads * rows), false);
    return packed;
}

/* A step */

/* The most rows that one read may have in a step. Packing rows costs some launches, so it is done
 * only in steps that are bound by arithmetic. A GPU reads the KV cache once for every eight rows.
 */
static int32_t rows_for(const slot_state *state, int64_t reads, int32_t depth) {
    enum { FEWEST_READS = 4, FURTHER = 2 };
    const int64_t enough = rt_device_best_rows(state->sequences.network->device) / 4;
    const int32_t most = depth < 8 ? 8 : MOST_DEPTH + 1;
    if (depth == 0 || reads < FEWEST_READS || reads * (depth + 1) < enough) {
        return depth + 1;
    }
    return depth + 1 + FURTHER < most ? depth + 1 + FURTHER : most;
}

typedef struct step_builder {
    rt_graph *graph;
    const slot_state *state;
    int64_t reads, depth;
    int64_t rows;              /* the most of a read */
    rt_value inputs;           /* [reads, words] */
    rt_sample_inputs noise;    /* with the records, [reads, 2] */
    rt_value keep_probability; /* [1], if acceptance is held */
    rt_value slots;            /* [reads] */
    rt_value offsets;          /* [rows]: 0, 1, … */
    rt_value positions;        /* [reads, rows] */
    rt_value bias;             /* [reads, BASE_COUNT] */
    packing packed;            /* if a read may have over depth + 1 rows */
    /* The counts of each, as constants. They are made once, since each takes a launch. */
    rt_value bases, near_contexts, contexts;
} step_builder;

static bool is_packed(const step_builder *in) { return in->rows > in->depth + 1; }

static rt_value flat(rt_graph *graph, rt_value x) {
    const rt_shape shape = rt_graph_shape(graph, x);
    return rt_reshape(graph, x, RT_SHAPE(rt_shape_count(&shape)));
}

static rt_value column(rt_graph *graph, rt_value x, int64_t index) {
    return flat(graph, rt_slice(graph, x, 1, index, 1));
}

static rt_value remainder_of(rt_graph *graph, rt_value x, rt_value by) {
    return rt_subtract(graph, x, rt_multiply(graph, rt_divide(graph, x, by), by));
}

/* A context with its oldest base shifted out */
static rt_value stem_of(const step_builder *in, rt_value context) {
    return remainder_of(in->graph, rt_multiply(in->graph, context, in->bases), in->contexts);
}

/* [contexts, BASE_COUNT] */
static rt_value drafted(const step_builder *in, rt_value contexts) {
    rt_graph *graph = in->graph;
    const rt_value last_few = remainder_of(graph, contexts, in->near_contexts);
    const rt_value far = rt_get_rows(graph, rt_graph_stored(graph, in->state->far), contexts);
    return rt_add(graph, rt_get_rows(graph, rt_graph_stored(graph, in->state->near), last_few),
                  far);
}

/* [reads, rows, count]: the sampler's uniform noise for `count` tokens from `first` on. */
static rt_value noise_for(const step_builder *in, int64_t first, int64_t count) {
    rt_graph *graph = in->graph;
    const rt_shape shape = RT_SHAPE(in->reads, in->rows, count);
    const rt_value records = rt_reshape(graph, in->noise.records, RT_SHAPE(in->reads, 1, 2));
    rt_value counter[] = {RT_ADD_OP(graph, RT_OP_IOTA,
                                    (.iota = {RT_I32, RT_SHAPE(count), 0, (double)first, 1}),
                                    RT_NONE),
                          rt_reshape(graph, in->positions, RT_SHAPE(in->reads, in->rows, 1)),
                          rt_slice(graph, records, 2, 0, 1), rt_slice(graph, records, 2, 1, 1)};
    for (size_t i = 0; i < 4; i++) {
        counter[i] = rt_broadcast(graph, counter[i], shape);
    }
    return rt_random(graph, in->noise.seed, counter);
}

/* [reads, rows], from the columns `index` [rows] of x. One past its end gives 0. */
static rt_value columns(const step_builder *in, rt_value x, rt_value index) {
    return rt_gather(in->graph, x, 1,
                     rt_broadcast(in->graph, index, RT_SHAPE(in->reads, in->rows)));
}

/* [reads], from one column of x for each read. */
static rt_value pick(const step_builder *in, rt_value x, rt_value index) {
    return flat(in->graph, rt_gather(in->graph, x, 1, rt_column(in->graph, index)));
}

/* [reads, rows]. Steps may be posted for a read that has ended; their rows are padding. */
static rt_value slots_before_the_end(const step_builder *in) {
    rt_graph *graph = in->graph;
    const rt_value end = rt_slice(graph, in->inputs, 1, COLUMN_OF(end), 1);
    return rt_select(graph, rt_less(graph, in->positions, end), rt_column(graph, in->slots),
                     rt_integer(graph, -1));
}

/* [reads × rows, width], from three i32 [reads × rows]. Rows that are left out get zeros. */
static rt_value run_network(const step_builder *in, rt_value tokens, rt_value slots,
                            rt_value positions, int64_t width) {
    rt_graph *graph = in->graph;
    const rt_value sources = in->packed.sources;
    if (is_packed(in)) {
        tokens = rt_gather(graph, tokens, 0, sources);
        positions = rt_gather(graph, positions, 0, sources);
        slots = rt_select(graph, rt_less(graph, sources, rt_integer(graph, 0)), sources,
                          rt_gather(graph, slots, 0, sources));
    }
    rt_value logits = build_logits(graph, &in->state->sequences, tokens, slots, positions,
                                   (int32_t)in->depth + 1);
    logits = rt_slice(graph, logits, 1, 0, width);
    return is_packed(in) ? rt_get_rows(graph, logits, in->packed.places) : logits;
}

/* Runs the network on tokens and slots [reads, rows], and yields the tokens drawn, in that shape.
 */
static rt_value draw(const step_builder *in, rt_value tokens, rt_value slots, rt_value *logits) {
    rt_graph *graph = in->graph;
    rt_sample_inputs noise = in->noise;
    noise.records = rt_reshape(graph, noise.records, RT_SHAPE(in->reads, 1, 2));
    noise.records = rt_broadcast(graph, noise.records, RT_SHAPE(in->reads, in->rows, 2));
    noise.records = rt_reshape(graph, noise.records, RT_SHAPE(in->reads * in->rows, 2));
    noise.positions = flat(graph, in->positions);
    const int64_t width =
        in->state->allow_short ? in->state->sequences.network->vocabulary : BASE_COUNT;
    noise.logits = run_network(in, flat(graph, tokens), flat(graph, slots), noise.positions, width);
    *logits = rt_slice(graph, noise.logits, 1, 0, BASE_COUNT);
    return rt_reshape(graph, rt_sample(graph, noise), RT_SHAPE(in->reads, in->rows));
}

/* One token a read, given as [reads]. */
static rt_value draw_one(const step_builder *in, rt_value last_tokens, rt_value *logits) {
    rt_graph *graph = in->graph;
    const rt_value prompt = column(graph, in->inputs, COLUMN_OF(prompt));
    const rt_value slots = in->state->leads != NULL ? slots_before_the_end(in) : in->slots;
    const rt_value token =
        in->state->takes_any_prompt ? rt_subtract(graph, prompt, rt_integer(graph, 1)) : prompt;
    const rt_value drawn =
        flat(graph, draw(in, rt_select(graph, prompt, token, last_tokens), slots, logits));
    rt_graph_output(graph, drawn);
    return drawn;
}

/* [reads, rows]: the context after each row's token, going on from `context` [reads] by the bases
 * that the draft draws with the model's noise. `is_row` is the identity, [rows, rows]. */
static rt_value guess(const step_builder *in, rt_value context, rt_value is_row) {
    rt_graph *graph = in->graph;
    rt_value contexts = rt_column(graph, context);
    for (int64_t row = 1; row < in->rows; row++) {
        rt_sample_inputs noise = in->noise;
        noise.logits = rt_add(graph, drafted(in, context), in->bias);
        noise.positions = column(graph, in->positions, row - 1);
        context = rt_add(graph, stem_of(in, context), rt_sample(graph, noise));
        contexts = rt_select(graph, rt_slice(graph, is_row, 0, row, 1), rt_column(graph, context),
                             contexts);
    }
    return contexts;
}

/* [reads, rows]: the cost of the guess after each row, which is its −log(probability of being
 * right), scaled so that a sure guess costs 1. It rises as the other bases' noisy scores come near
 * the best.
 */
static rt_value guess_costs(const step_builder *in, rt_value draft_logits) {
    static const float sharpness = 5, tie = 9;
    rt_graph *graph = in->graph;
    const rt_shape shape = RT_SHAPE(in->reads, in->rows, BASE_COUNT);
    rt_value scores = rt_add(graph, rt_reshape(graph, draft_logits, shape),
                             rt_reshape(graph, in->bias, RT_SHAPE(in->reads, 1, BASE_COUNT)));
    const rt_value temperature =
        rt_max(graph, rt_slice(graph, in->noise.settings, 0, 0, 1), rt_float(graph, 0.01F));
    const rt_value noise = rt_unary(graph, RT_UNARY_NEGATE,
                                    rt_unary(graph, RT_UNARY_LOG, noise_for(in, 0, BASE_COUNT)));
    scores = rt_subtract(graph, rt_divide(graph, scores, temperature),
                         rt_unary(graph, RT_UNARY_LOG, noise));
    scores = rt_subtract(graph, scores, rt_reduce(graph, RT_BINARY_MAX, scores));
    const rt_value nearness = rt_reduce(
        graph, RT_BINARY_ADD,
        rt_unary(graph, RT_UNARY_EXP, rt_multiply(graph, scores, rt_float(graph, sharpness))));
    /* The best base's own nearness is 1. */
    const rt_value costs = rt_add(graph, rt_multiply(graph, nearness, rt_float(graph, tie)),
                                  rt_float(graph, 1.5F - tie));
    return rt_reshape(graph, rt_cast(graph, costs, RT_I32), RT_SHAPE(in->reads, in->rows));
}

/* A row is kept only if all the guesses up to it are right, so their costs add up. A prompt's
 * tokens cost nothing. With the acceptance held, all guesses are alike. */
static void share_rows(step_builder *in, rt_value draft_logits, rt_value prompt, rt_value slots) {
    rt_graph *graph = in->graph;
    const rt_value zero = rt_integer(graph, 0);
    const rt_value one = rt_integer(graph, 1);
    rt_value costs = in->keep_probability != RT_NONE
                         ? rt_broadcast(graph, one, RT_SHAPE(in->reads, in->rows))
                         : rt_max(graph, guess_costs(in, draft_logits), one);
    costs =
        rt_select(graph, prompt, zero, columns(in, costs, rt_subtract(graph, in->offsets, one)));
    const rt_value ranks =
        rt_min(graph, rt_prefix_sum(graph, costs), rt_integer(graph, NEVER_RUN - 1));
    in->packed = pack_rows(
        graph, rt_select(graph, rt_less(graph, slots, zero), rt_integer(graph, NEVER_RUN), ranks),
        in->reads * (in->depth + 1));
}

/* [reads]: the first row whose draw is not the next row's token. A prompt's tokens always stand. */
static rt_value last_right_rows(const step_builder *in, rt_value tokens, rt_value prompt,
                                rt_value drawn) {
    rt_graph *graph = in->graph;
    const int64_t guesses = in->rows - 1;
    rt_value is_right = rt_equal(graph, rt_slice(graph, tokens, 1, 1, guesses),
                                 rt_slice(graph, drawn, 1, 0, guesses));
    if (in->keep_probability != RT_NONE) {
        const rt_value noise =
            rt_reshape(graph, noise_for(in, -1, 1), RT_SHAPE(in->reads, in->rows));
        is_right =
            rt_min(graph, is_right,
                   rt_less(graph, rt_slice(graph, noise, 1, 0, guesses), in->keep_probability));
    }
    is_right = rt_max(graph, rt_slice(graph, prompt, 1, 1, guesses), is_right);
    if (is_packed(in)) {
        const rt_value next = rt_slice(graph, in->offsets, 0, 1, guesses);
        is_right =
            rt_min(graph, is_right, rt_less(graph, next, rt_column(graph, in->packed.lengths)));
    }
    const rt_value stops = rt_select(graph, is_right, rt_integer(graph, guesses),
                                     rt_slice(graph, in->offsets, 0, 0, guesses));
    return flat(graph, rt_reduce(graph, RT_BINARY_MIN, stops));
}

/* A read drifts from the table, as when it makes up for its GC so far. Its bias is a moving sum of
 * the `residuals` [reads × rows, BASE_COUNT] of the rows that were kept. */
static void update_biases(const step_builder *in, rt_value residuals, rt_value last) {
    static const float fading = 0.6F, gain = 0.1F;
    rt_graph *graph = in->graph;
    const rt_value is_kept =
        rt_less_equal(graph, in->offsets, rt_reshape(graph, last, RT_SHAPE(in->reads, 1, 1)));
    residuals = rt_transpose(
        graph, rt_reshape(graph, residuals, RT_SHAPE(in->reads, in->rows, BASE_COUNT)), 1, 2);
    residuals =
        rt_reduce(graph, RT_BINARY_ADD, rt_select(graph, is_kept, residuals, rt_float(graph, 0)));
    const float share = fminf(gain, (1 - fading) / (float)(in->depth + 1));
    const rt_value bias =
        rt_add(graph, rt_multiply(graph, in->bias, rt_float(graph, fading)),
               rt_multiply(graph, rt_reshape(graph, residuals, RT_SHAPE(in->reads, BASE_COUNT)),
                           rt_float(graph, share)));
    rt_set_rows(graph, rt_graph_stored(graph, in->state->biases), in->slots, bias);
}

/* What a read has reached, each [reads]. */
typedef struct cursor {
    rt_value token, context, lead;
} cursor;

/* Leaves the last token drawn in `at`, with the context before it. */
static void draw_several(step_builder *in, cursor *at, rt_value *logits) {
    rt_graph *graph = in->graph;
    in->offsets = rt_range(graph, in->rows);
    in->positions = rt_add(graph, in->positions, in->offsets);
    in->bias = rt_get_rows(graph, rt_graph_stored(graph, in->state->biases), in->slots);
    const rt_value contexts =
        guess(in, at->context, rt_equal(graph, rt_column(graph, in->offsets), in->offsets));
    const rt_value prompt =
        columns(in, rt_slice(graph, in->inputs, 1, COLUMN_OF(prompt), LONGEST_PROMPT), in->offsets);

    /* tokens: [reads, rows] */
    rt_value tokens = remainder_of(graph, contexts, in->bases);
    tokens = rt_select(graph, in->offsets, tokens, rt_column(graph, at->token));
    tokens = rt_select(graph, prompt, prompt, tokens);
    const rt_value slots = slots_before_the_end(in);
    const rt_value draft_logits = drafted(in, flat(graph, contexts));
    if (is_packed(in)) {
        share_rows(in, draft_logits, prompt, slots);
    }
    const rt_value drawn = draw(in, tokens, slots, logits);
    const rt_value last = last_right_rows(in, tokens, prompt, drawn);
    rt_graph_output(graph, drawn);
    rt_graph_output(graph, last);
    if (is_packed(in)) {
        rt_graph_output(graph, in->packed.lengths);
    }

    update_biases(in, rt_subtract(graph, *logits, draft_logits), last);
    at->token = pick(in, drawn, last);
    at->context = pick(in, contexts, last);
    keep(graph, in->state->leads, in->slots, rt_add(graph, at->lead, last));
}

static int64_t observed_reads(const slot_state *state, int64_t reads, int64_t rows) {
    const int64_t most = state->leads != NULL ? MOST_OBSERVED_ROWS / rows : 0;
    return reads < most ? reads : most;
}

/* A token that is no base spoils the context for a few guesses, and nothing else. */
static rt_value speculate(step_builder *in, rt_value last_tokens) {
    rt_graph *graph = in->graph;
    const slot_state *state = in->state;
    in->bases = rt_integer(graph, BASE_COUNT);
    in->near_contexts = rt_integer(graph, NEAR_CONTEXTS);
    in->contexts = rt_integer(graph, DRAFT_CONTEXTS);
    cursor at = {last_tokens, rt_add(graph, recall(graph, state->stems, in->slots), last_tokens),
                 recall(graph, state->leads, in->slots)};
    in->positions = rt_add(graph, in->positions, rt_column(graph, at.lead));
    rt_value logits;
    if (in->rows > 1) {
        draw_several(in, &at, &logits);
    } else {
        at.token = draw_one(in, last_tokens, &logits);
    }
    keep(graph, state->stems, in->slots, stem_of(in, at.context));
    const int64_t observed_rows = observed_reads(state, in->reads, in->rows) * in->rows;
    rt_graph_output(graph, rt_slice(graph, logits, 0, 0, observed_rows));
    return at.token;
}

void build_step(rt_graph *graph, const rt_shape *sizes, const void *state) {
    step_builder in = {graph, state, .reads = sizes->extent[0], .depth = sizes->extent[1]};
    in.rows = rows_for(state, in.reads, (int32_t)in.depth);
    in.inputs =
        rt_graph_input(graph, RT_I32, RT_SHAPE(in.reads, sizeof(step_input) / sizeof(int32_t)));
    in.noise.settings = rt_graph_input(graph, RT_F32, RT_SHAPE(2));
    in.noise.seed = rt_graph_input(graph, RT_I32, RT_SHAPE(2));
    in.keep_probability =
        in.state->holds_acceptance ? rt_graph_input(graph, RT_F32, RT_SHAPE(1)) : RT_NONE;
    in.noise.records = rt_slice(graph, in.inputs, 1, COLUMN_OF(record), 2);
    in.slots = column(graph, in.inputs, COLUMN_OF(slot));
    in.positions = rt_slice(graph, in.inputs, 1, COLUMN_OF(steps), 1);

    const rt_value last_tokens = recall(graph, in.state->last_tokens, in.slots);
    rt_value logits;
    keep(graph, in.state->last_tokens, in.slots,
         in.state->leads != NULL ? speculate(&in, last_tokens)
                                 : draw_one(&in, last_tokens, &logits));
}

/* Its outputs */

static int64_t integers_of(int64_t reads, int32_t depth, int32_t rows) {
    return reads * (rows + (depth > 0) + (rows > depth + 1));
}

size_t step_result_bytes(const slot_state *state, int64_t reads, int32_t depth) {
    const int32_t rows = rows_for(state, reads, depth);
    const int64_t observed_rows = state->leads == NULL                ? 0
                                  : reads * rows < MOST_OBSERVED_ROWS ? reads * rows
                                                                      : MOST_OBSERVED_ROWS;
    return (size_t)integers_of(reads, depth, rows) * sizeof(int32_t) +
           (size_t)observed_rows * sizeof(float[BASE_COUNT]);
}

step_result step_result_at(const slot_state *state, int64_t reads, int32_t depth,
                           const void *data) {
    const int32_t *tokens = data;
    const int32_t rows = rows_for(state, reads, depth);
    return (step_result){rows,
                         tokens,
                         depth > 0 ? tokens + reads * rows : NULL,
                         rows > depth + 1 ? tokens + reads * (rows + 1) : NULL,
                         (const void *)(tokens + integers_of(reads, depth, rows)),
                         observed_reads(state, reads, rows)};
}
