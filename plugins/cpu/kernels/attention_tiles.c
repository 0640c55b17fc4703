/* Packed attention with an online softmax, in memory that does not grow with the length. It is
 * bound by the multipliers, and at heads of 16 by the exponentials too.
 *
 * A tile's queries lie along the lanes, so the softmax needs no shuffle and no head needs padding.
 * Both products are then a few rows of broadcast words against three vectors: ROWS keys by the
 * queries' channels, and ROWS channels of the values by the weights. What a word holds is its
 * `form`.
 *
 * An item of work is up to MOST_TILES tiles of one head of one sequence. It stages a block of keys
 * and values at a time, which stays in cache while the tiles pass over it. Tiles and blocks count
 * from the sequence's start, so its batch cannot change a result. */
#include "kernels/attention.h"
#include "kernels/functions.h"
#include "kernels/integers.h"
#include "kernels/matrices.h"
#include "kernels/transpose.h"

enum { AHEAD = 8 /* rows */ };

typedef struct tile_state {
    line *peaks, *totals;  /* scores are in units of log 2 */
    line *scales, *starts; /* of a query of integers */
    line *query, *sums;
} tile_state;

static tile_state state_of(const item *at, int64_t tile) {
    line *first = (line *)(void *)(at->workspace + at->places.tiles) +
                  (tile - at->tiles.begin) * at->places.tile_lines;
    return (tile_state){first,     first + 1, first + 2,
                        first + 3, first + 4, first + 4 + at->places.size};
}

/* Staging */

INLINE bool on_matrices(form of) { return HAS_MATRICES && of == PAIRS; }

/* Writes a head as words, with zeros to the end of the last vector or matrix. */
INLINE void stage_head(const float *from, int64_t size, form of, float *words) {
    const int64_t end = on_matrices(of) ? round_up(size, MATRIX_INPUTS) : size;
    for (int64_t i = 0; i < end; i += LANES) {
        const vec values = load_up_to(from + i, size - i, 0);
        if (of == PAIRS) {
            store_as_bf16(words + i / 2, values);
        } else {
            store(words + i, of == ROUNDED ? (vec)round_to_bf16(values) : values);
        }
    }
}

/* A head that is not whole lines may start within one, and a masked load waits for every line that
 * its vector covers. */
INLINE int64_t span_of(int64_t size) {
    return size % (CACHE_LINE / 4) == 0 ? size : round_up(size, LANES) + 1;
}

/* The rows of a batch are pages apart, where the processor does not look ahead. */
INLINE void prefetch_head(const item *at, int32_t input, const float *head, int64_t size) {
    for (int64_t i = 0; i < span_of(size); i += CACHE_LINE / 4) {
        PREFETCH(head, 4 * (AHEAD * at->step->in[input].stride[0] + i), TO_L1);
    }
}

/* Rows that will be wanted soon. The products ask for a few at a time, as many at once would stall.
 */
typedef struct wanted {
    const float *head;
    int64_t rows, stride, size, next;
} wanted;

enum { NEXT_KEYS, NEXT_VALUES, NEXT_QUERIES, OUTPUTS, WANTED_KINDS };

static wanted want(const cpu_tensor *tensor, int64_t head, int64_t first, int64_t rows) {
    rows = smaller(rows, tensor->extent[0] - first);
    return rows > 0 ? (wanted){row_of(tensor, first) + head * tensor->stride[1], rows,
                               tensor->stride[0], span_of(tensor->extent[2]), 0}
                    : (wanted){.head = NULL};
}

INLINE void look_ahead(wanted soon[WANTED_KINDS]) {
    enum { AT_ONCE = (TILE * ROWS + KEY_BLOCK - 1) / KEY_BLOCK };
    ROLLED for (wanted *each = soon; each < soon + WANTED_KINDS; each++) {
        for (const int64_t end = smaller(each->next + AT_ONCE, each->rows); each->next < end;
             each->next++) {
            for (int64_t i = 0; i < each->size; i += CACHE_LINE / 4) {
                PREFETCH(each->head, 4 * (each->next * each->stride + i), TO_L2);
            }
        }
    }
}

static int64_t queries_in(const item *at, int64_t tile) {
    return smaller(TILE, at->queries - tile * TILE);
}

INLINE void start_tile(const item *at, int64_t tile, form of) {
    const tile_state state = state_of(at, tile);
    memset(state.totals, 0, sizeof(line));
    memset(state.sums, 0, (size_t)at->places.value_size * sizeof(line));
    UNROLLED for (int v = 0; v < VECTORS; v++) { state.peaks->at[v] = splat(-INFINITY); }
    const int64_t count = queries_in(at, tile);
    const int64_t inputs = numbers_in_word(of) * LANES; /* in a vector of words */
    for (int64_t v = 0; v * LANES < count; v++) {
        if (is_integer(of)) {
            AT_LEVEL(quantise_queries)
            (at, at->first_query + tile * TILE + v * LANES, count - v * LANES, of,
             &state.query->at[v], &state.scales->at[v], &state.starts->at[v]);
            continue;
        }
        for (int64_t i = 0; i < at->size; i += inputs) {
            vec words[LANES] = {{0}};
            for (int64_t lane = 0; lane < smaller(LANES, count - v * LANES); lane++) {
                const int64_t row = at->first_query + tile * TILE + v * LANES + lane;
                stage_head(head_of(at, RT_ATTENTION_QUERY, row, at->head) + i,
                           smaller(inputs, at->size - i), of, (float *)&words[lane]);
            }
            copy_transposed(words, sizeof(vec), &state.query[i / inputs * LANES].at[v],
                            sizeof(line));
        }
    }
}

/* Keys are [key][size] and values [key][value size], or by pairs of keys. Both repeat the last key
 * to the end of its ROWS or matrix. */
INLINE void stage_block(const item *at, int64_t first, int64_t count, form of) {
    if (is_integer(of)) {
        AT_LEVEL(quantise_keys)(at, first, count, of);
        AT_LEVEL(quantise_values)(at, first, count, of);
        return;
    }
    const layout *places = &at->places;
    float *values = at->workspace + places->values;
    const float *previous = NULL;
    for (int64_t j = 0; j < round_up(count, on_matrices(of) ? MATRIX_INPUTS : ROWS); j++) {
        const int64_t row = at->first_key + first + smaller(j, count - 1);
        const float *key = head_of(at, RT_ATTENTION_KEY, row, at->group);
        const float *value = head_of(at, RT_ATTENTION_VALUE, row, at->group);
        prefetch_head(at, RT_ATTENTION_KEY, key, at->size);
        prefetch_head(at, RT_ATTENTION_VALUE, value, at->value_size);
        stage_head(key, at->size, of, at->workspace + places->keys + j * places->size);
        if (of != PAIRS) {
            stage_head(value, at->value_size, of, values + j * places->value_size);
        }
        for (int64_t i = 0; of == PAIRS && j % 2 == 1 && i < at->value_size; i += LANES) {
            const int64_t left = at->value_size - i;
            store(values + j / 2 * places->value_size + i,
                  join_halves(load_up_to(previous + i, left, 0), load_up_to(value + i, left, 0)));
        }
        previous = value;
    }
    if (on_matrices(of)) {
        turn_values_for_matrices(at, count);
    }
}

/* The head's table backwards, with its ends repeated, so that one load serves adjacent queries. */
static void stage_relative(const item *at) {
    const float *table = row_of(&at->step->in[RT_ATTENTION_RELATIVE], at->head);
    for (int64_t i = 0; i < 2 * (at->reach + TILE); i++) {
        const int64_t index = larger(0, smaller(2 * at->reach + TILE - i, 2 * at->reach));
        at->workspace[at->places.relative + i] = table[index] * (float)M_LOG2E;
    }
}

/* The products */

/* In all of these, a sequence's last tile may use fewer `vectors` of a line than it has. */

/* The same as multiply_lines. Of two bytes, the word's is the unsigned one if it `is_offset`, which
 * `starts` undo. The sums need a type of their own, or GCC spills them. */
INLINE void multiply_integers(word_rows by, const line *lines, const line *starts, bool is_offset,
                              form of, int vectors, vec found[ROWS][VECTORS]) {
    vec_bits sums[ROWS * VECTORS];
    UNROLLED for (int i = 0; i < ROWS * vectors; i++) {
        sums[i] = is_offset ? (vec_bits)starts->at[i % vectors] : (vec_bits){0};
    }
    const line *end = lines + by.depth;
    ROLLED do {
        vec_bits across[VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++) { across[v] = (vec_bits)lines->at[v]; }
        UNROLLED for (int64_t row = 0; row < ROWS; row++) {
            const vec_bits word = splat_word(by.words + row * by.row_step);
            UNROLLED for (int v = 0; v < vectors; v++) {
                vec_bits *sum = &sums[row * vectors + v];
                *sum = is_offset          ? add_byte_products(word, across[v], *sum)
                       : of == BYTES      ? add_byte_products(across[v], word, *sum)
                       : v == VECTORS - 1 ? add_short_products_from(word, &lines->at[v], *sum)
                                          : add_short_products(word, across[v], *sum);
            }
        }
        by.words += by.depth_step;
    }
    while (++lines < end)
        ;
    UNROLLED for (int i = 0; i < ROWS * vectors; i++) {
        found[i / vectors][i % vectors] = to_floats(sums[i]);
    }
}

/* Those of integers still lack their query's scale. */
INLINE void score_block(const item *at, const tile_state *state, int64_t count, form of,
                        int vectors, wanted *soon, line *scores) {
    const int64_t depth = words_in_head(at, of);
    const float *keys = at->workspace + at->places.keys;
    const float *scales = at->workspace + at->places.key_scales;
    if (on_matrices(of)) {
        for (int64_t j = 0; j < count; j += MATRIX_ROWS) {
            score_on_matrices(at, state->query, j, vectors, scores);
            look_ahead(soon);
            look_ahead(soon);
        }
        return;
    }
    for (int64_t j = 0; j < count; j += ROWS) {
        vec sums[ROWS][VECTORS];
        look_ahead(soon);
        if (is_integer(of)) {
            multiply_integers((word_rows){keys + j, 1, KEY_BLOCK, depth}, state->query,
                              state->starts, of == BYTES, of, vectors, sums);
        } else {
            multiply_lines((word_rows){keys + j * at->places.size, at->places.size, 1, depth},
                           state->query, of, vectors, sums);
        }
        UNROLLED for (int i = 0; i < ROWS * vectors; i++) {
            const vec sum = sums[i / vectors][i % vectors];
            scores[j + i / vectors].at[i % vectors] =
                is_integer(of) ? sum * scales[j + i / vectors] : sum;
        }
    }
}

/* How the earlier sums fade, and what a weight's integer is worth */
typedef struct blend {
    line fading, steps;
} blend;

INLINE void mix_block(const item *at, line *weights, int64_t count, form of, int vectors,
                      const blend *by, line *mixed) {
    const int64_t depth = divide_up(count, numbers_in_word(of));
    if (on_matrices(of)) {
        mix_on_matrices(at, weights, depth, vectors, &by->fading, mixed);
        return;
    }
    const int64_t block_words = KEY_BLOCK / numbers_in_word(of);
    const int64_t channels = at->value_size;
    const float *values = at->workspace + at->places.values;
    for (int64_t channel = 0; channel < channels; channel += ROWS) {
        vec sums[ROWS][VECTORS];
        if (is_integer(of)) {
            multiply_integers((word_rows){values + channel * block_words, block_words, 1, depth},
                              weights, NULL, false, of, vectors, sums);
        } else {
            multiply_lines((word_rows){values + channel, 1, at->places.value_size, depth}, weights,
                           of, vectors, sums);
        }
        UNROLLED for (int i = 0; i < ROWS * vectors; i++) {
            const int v = i % vectors;
            const vec found = sums[i / vectors][v];
            vec *sum = &mixed[channel + i / vectors].at[v];
            *sum = multiply_add(*sum, by->fading.at[v],
                                is_integer(of) ? found * by->steps.at[v] : found);
        }
    }
}

/* The softmax */

/* The position of a tile's first query among the keys */
static int64_t position_of(const item *at, int64_t tile) {
    return tile * TILE + at->keys - at->queries;
}

static void add_dense_bias(const item *at, int64_t tile, int64_t first, int64_t count,
                           line *scores) {
    const cpu_tensor *bias = &at->step->in[RT_ATTENTION_BIAS];
    for (int64_t lane = 0; lane < queries_in(at, tile); lane++) {
        const float *terms =
            row_of(bias, at->head) + (at->first_query + tile * TILE + lane) * bias->stride[1];
        for (int64_t j = 0; j < smaller(count, bias->extent[2] - first); j++) {
            ((float *)&scores[j])[lane] += terms[first + j] * (float)M_LOG2E;
        }
    }
}

/* Scales the scores, adds the biases and masks. */
static void adjust_scores(const item *at, int64_t tile, int64_t first, int64_t count,
                          const line *scale, line *scores) {
    const cpu_step *step = at->step;
    const bool has_relative = step->in[RT_ATTENTION_RELATIVE].data != NULL;
    const float *relative = at->workspace + at->places.relative + at->reach + TILE;
    const int64_t lead = position_of(at, tile) - first;
    const int64_t queries = queries_in(at, tile);
    for (int64_t j = 0; j < count; j++) {
        const float *terms = relative + larger(-at->reach - TILE, smaller(lead - j, at->reach));
        for (int64_t v = 0; v < VECTORS && v * LANES < queries; v++) {
            const vec term = has_relative ? load(terms + v * LANES) : splat(0);
            scores[j].at[v] = multiply_add(scores[j].at[v], scale->at[v], term);
        }
    }
    if (step->in[RT_ATTENTION_BIAS].data != NULL) {
        add_dense_bias(at, tile, first, count, scores);
    }
    for (int64_t j = larger(0, lead + 1); step->attributes.attention.causal && j < count; j++) {
        for (int64_t lane = 0; lane < smaller(j - lead, TILE); lane++) {
            ((float *)&scores[j])[lane] = -INFINITY;
        }
    }
}

/* It uses up `scale`. */
INLINE void add_shared_bias(const line *bias, int64_t count, int vectors, line *scale,
                            line *scores) {
    const line factors = *scale;
    for (int64_t j = 0; j < count; j++) {
        UNROLLED for (int v = 0; v < vectors; v++) {
            scores[j].at[v] = multiply_add(scores[j].at[v], factors.at[v], bias[j].at[v]);
        }
    }
    UNROLLED for (int v = 0; v < vectors; v++) { scale->at[v] = splat(1); }
}

/* Of scores whose count is even */
INLINE line peaks_of(const line *scores, int64_t count, int vectors) {
    line peaks[2];
    UNROLLED for (int v = 0; v < vectors; v++) {
        peaks[0].at[v] = peaks[1].at[v] = splat(-INFINITY);
    }
    for (int64_t j = 0; j < count; j += 2) {
        UNROLLED for (int i = 0; i < 2 * vectors; i++) {
            vec *peak = &peaks[i / vectors].at[i % vectors];
            *peak = larger_of(scores[j + i / vectors].at[i % vectors], *peak);
        }
    }
    UNROLLED for (int v = 0; v < vectors; v++) {
        peaks[0].at[v] = larger_of(peaks[0].at[v], peaks[1].at[v]);
    }
    return peaks[0];
}

/* Rounds one vector of weights, so that `extent` becomes the limit. Gives what a step is worth. */
INLINE vec round_weights(line *weights, int v, int64_t count, vec extent, form of) {
    const float limit = of == BYTES ? UINT8_MAX : SHORT_LIMIT;
    const vec inverse = limit / larger_of(splat(LEAST_PEAK), extent);
    for (int64_t word = 0; word < count / numbers_in_word(of); word++) {
        vec_bits q[4];
        UNROLLED for (int64_t k = 0; k < numbers_in_word(of); k++) {
            q[k] = round_product(weights[word * numbers_in_word(of) + k].at[v], inverse);
        }
        weights[word].at[v] = (vec)(of == BYTES ? join_bytes(q, 1) : join_shorts(q[0], q[1]));
    }
    return 1.0F / inverse;
}

/* Turns scores × `scale` into weights, in place. Those for integers take on their value's scale. */
INLINE blend weigh_block(const item *at, const tile_state *state, int64_t count, const line *scale,
                         form of, int vectors, line *scores) {
    const float *value_scales = at->workspace + at->places.value_scales;
    const int64_t padded = round_up(count, of == BYTES ? 4 : 2);
    for (int64_t j = count; j < padded; j++) {
        UNROLLED for (int v = 0; v < vectors; v++) { scores[j].at[v] = splat(-INFINITY); }
    }
    const line peaks = peaks_of(scores, padded, vectors);
    blend made;
    UNROLLED for (int v = 0; v < vectors; v++) {
        const vec factor = scale->at[v];
        const vec before = state->peaks->at[v];
        const vec peak = larger_of(peaks.at[v] * factor, before);
        const vec shift = CHOOSE(peak == -INFINITY, splat(0), -peak);
        vec total = {0};
        vec extent = {0};
        for (int64_t j = 0; j < padded; j += 2) {
            vec low = power_of_two(multiply_add(scores[j].at[v], factor, shift), of != WIDE);
            vec high = power_of_two(multiply_add(scores[j + 1].at[v], factor, shift), of != WIDE);
            total += low + high;
            if (is_integer(of)) {
                low *= value_scales[j];
                high *= value_scales[j + 1];
                extent =
                    of == BYTES ? larger_of(larger_of(low, high), extent) : extent + (low + high);
            }
            if (of == PAIRS) {
                scores[j / 2].at[v] = join_halves(low, high);
            } else {
                scores[j].at[v] = low;
                scores[j + 1].at[v] = high;
            }
        }
        made.steps.at[v] = is_integer(of) ? round_weights(scores, v, padded, extent, of) : splat(1);
        made.fading.at[v] = power_of_two(before + shift, false);
        state->peaks->at[v] = peak;
        state->totals->at[v] = multiply_add(state->totals->at[v], made.fading.at[v], total);
    }
    return made;
}

INLINE void absorb_block(const item *at, int64_t tile, int64_t first, int64_t count, form of,
                         int vectors, wanted *soon) {
    const cpu_step *step = at->step;
    const bool causal = step->attributes.attention.causal;
    count = causal ? smaller(count, position_of(at, tile) + TILE - first) : count;
    if (count <= 0) {
        return;
    }
    const tile_state state = state_of(at, tile);
    line *scores = (line *)(void *)(at->workspace + at->places.scores);
    const float factor = step->attributes.attention.scale * (float)M_LOG2E;
    line scale;
    UNROLLED for (int v = 0; v < vectors; v++) {
        scale.at[v] = is_integer(of) ? state.scales->at[v] * factor : splat(factor);
    }
    score_block(at, &state, count, of, vectors, soon, scores);
    if (at->shared_bias != NULL) {
        add_shared_bias(at->shared_bias + tile * at->keys + first, count, vectors, &scale, scores);
    } else if (step->in[RT_ATTENTION_RELATIVE].data != NULL ||
               step->in[RT_ATTENTION_BIAS].data != NULL ||
               (causal && first + KEY_BLOCK - 1 > position_of(at, tile)) ||
               !(factor > (is_integer(of) ? 0x1p-20F : 0))) {
        adjust_scores(at, tile, first, count, &scale, scores);
        UNROLLED for (int v = 0; v < vectors; v++) { scale.at[v] = splat(1); }
    }
    const blend by = weigh_block(at, &state, count, &scale, of, vectors, scores);
    mix_block(at, scores, count, of, vectors, &by, state.sums);
}

static void finish_tile(const item *at, int64_t tile) {
    const tile_state state = state_of(at, tile);
    const int64_t count = queries_in(at, tile);
    for (int64_t v = 0; v * LANES < count; v++) {
        const vec total = state.totals->at[v];
        const vec factor = CHOOSE(total == 0.0F, splat(0), 1.0F / total);
        for (int64_t channel = 0; channel < at->value_size; channel += LANES) {
            vec square[LANES];
            UNROLLED for (int64_t i = 0; i < LANES; i++) {
                square[i] = state.sums[channel + i].at[v] * factor;
            }
            transpose(square);
            for (int64_t lane = 0; lane < smaller(LANES, count - v * LANES); lane++) {
                float *out =
                    row_of(&at->step->out, at->first_query + tile * TILE + v * LANES + lane);
                store_up_to(out + at->head * at->value_size + channel, at->value_size - channel,
                            square[lane]);
            }
        }
    }
}

/* A tile starts with the first block and finishes with the last, so that the products hide the
 * reading of its queries and of the lines that it writes. The last block asks for the start of the
 * next sequence, which is mostly this thread's next item. */
INLINE void pass_block(const item *at, int64_t first, int64_t seen, form of) {
    const cpu_tensor *in = at->step->in;
    const int64_t count = smaller(KEY_BLOCK, at->keys - first);
    const int64_t next = first + KEY_BLOCK;
    const bool is_last = next >= seen;
    const int64_t ahead = at->first_key + (is_last ? at->keys : next);
    wanted soon[WANTED_KINDS] = {
        [NEXT_KEYS] = want(&in[RT_ATTENTION_KEY], at->group, ahead, KEY_BLOCK),
        [NEXT_VALUES] = want(&in[RT_ATTENTION_VALUE], at->group, ahead, KEY_BLOCK)};
    stage_block(at, first, count, of);
    for (int64_t tile = at->tiles.begin; tile < at->tiles.end; tile++) {
        const int64_t row = at->first_query + tile * TILE;
        const int64_t queries = queries_in(at, tile);
        if (first == 0) {
            start_tile(at, tile, of);
        }
        if (tile + 1 < at->tiles.end ? first == 0 : is_last) {
            soon[NEXT_QUERIES] = want(&in[RT_ATTENTION_QUERY], at->head, row + queries, TILE);
        }
        if (is_last) {
            soon[OUTPUTS] = want(&at->step->out, at->head, row, queries);
        }
        if (queries <= LANES) {
            absorb_block(at, tile, first, count, of, 1, soon);
        } else if (queries <= 2 * (int64_t)LANES) {
            absorb_block(at, tile, first, count, of, 2, soon);
        } else {
            absorb_block(at, tile, first, count, of, VECTORS, soon);
        }
        if (is_last) {
            finish_tile(at, tile);
        }
    }
}

INLINE void run_item_in(const item *at, form of) {
    if (at->step->in[RT_ATTENTION_RELATIVE].data != NULL) {
        stage_relative(at);
    }
    const int64_t seen = at->step->attributes.attention.causal
                             ? smaller(at->keys, position_of(at, at->tiles.end))
                             : at->keys;
    for (int64_t first = 0; first == 0 || first < seen; first += KEY_BLOCK) {
        pass_block(at, first, seen, of);
    }
}

static __attribute__((noinline)) void run_wide(const item *at) { run_item_in(at, WIDE); }
static __attribute__((noinline)) void run_narrow(const item *at) {
    run_item_in(at, HAS_PAIR_PRODUCT ? PAIRS : USES_SHORTS ? SHORTS : ROUNDED);
}
static __attribute__((noinline)) void run_bytes(const item *at) { run_item_in(at, BYTES); }

void AT_LEVEL(attend_in_tiles)(const item *at) {
    if (at->step->attributes.attention.precision != RT_PRECISION_BF16) {
        run_wide(at);
    } else if (HAS_BYTE_PRODUCT && !HAS_MATRICES && LANES > 4 &&
               at->step->attributes.attention.longest_run == RT_MAY_QUANTISE) {
        run_bytes(at);
    } else {
        run_narrow(at);
    }
}
