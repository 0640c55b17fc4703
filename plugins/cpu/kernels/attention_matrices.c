/* The two products of a tile of attention (attention_tiles.c) on AMX, in bf16: 16 keys, or 16
 * channels of the values, against the tile's three vectors of queries. The softmax between them is
 * then the bound. */
#include "kernels/attention.h"
#include "kernels/matrices.h"
#include "kernels/transpose.h"

enum { KEY_PAIRS = KEY_BLOCK / 2 };

/* sums[row] = Σ words[row × row_step + i] × lines[i], with the depth read to a matrix's end */
static void multiply(const float *words, int64_t row_step, const line *lines, int64_t depth,
                     int vectors, line sums[MATRIX_ROWS]) {
    settle_memory();
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    for (int64_t i = 0; i < depth; i += MATRIX_ROWS) {
        _tile_loadd(3, words + i, 4 * row_step);
        _tile_loadd(4, &lines[i].at[0], sizeof(line));
        _tile_dpbf16ps(0, 3, 4);
        if (vectors > 1) {
            _tile_loadd(5, &lines[i].at[1], sizeof(line));
            _tile_dpbf16ps(1, 3, 5);
        }
        if (vectors > 2) {
            _tile_loadd(6, &lines[i].at[2], sizeof(line));
            _tile_dpbf16ps(2, 3, 6);
        }
    }
    _tile_stored(0, &sums->at[0], sizeof(line));
    if (vectors > 1) {
        _tile_stored(1, &sums->at[1], sizeof(line));
    }
    if (vectors > 2) {
        _tile_stored(2, &sums->at[2], sizeof(line));
    }
}

void score_on_matrices(const item *at, const line *query, int64_t first, int vectors,
                       line *scores) {
    const int64_t step = at->places.size;
    multiply(at->workspace + at->places.keys + first * step, step, query, divide_up(at->size, 2),
             vectors, scores + first);
}

/* [channel][pair of keys]. The staged pairs fill only the first half of the values' room. */
static float *turned_values(const item *at) {
    return at->workspace + at->places.values + KEY_PAIRS * at->places.value_size;
}

void turn_values_for_matrices(const item *at, int64_t count) {
    const int64_t step = at->places.value_size;
    for (int64_t pair = 0; 2 * pair < count; pair += LANES) {
        for (int64_t channel = 0; channel < step; channel += LANES) {
            copy_transposed(at->workspace + at->places.values + pair * step + channel, 4 * step,
                            turned_values(at) + channel * KEY_PAIRS + pair,
                            sizeof(float[KEY_PAIRS]));
        }
    }
}

/* The weights are padded with zeros, but the values there may be those of later keys. So one that
 * is not finite spoils earlier rows too. */
void mix_on_matrices(const item *at, line *weights, int64_t pairs, int vectors, const line *fading,
                     line *mixed) {
    memset(weights + pairs, 0, (size_t)(round_up(pairs, MATRIX_ROWS) - pairs) * sizeof *weights);
    for (int64_t channel = 0; channel < at->value_size; channel += MATRIX_ROWS) {
        line sums[MATRIX_ROWS];
        multiply(turned_values(at) + channel * KEY_PAIRS, KEY_PAIRS, weights, pairs, vectors, sums);
        for (int v = 0; v < vectors; v++) {
            const vec factor = fading->at[v];
            UNROLLED for (int64_t row = 0; row < MATRIX_ROWS; row++) {
                vec *sum = &mixed[channel + row].at[v];
                *sum = multiply_add(*sum, factor, sums[row].at[v]);
            }
        }
    }
}
