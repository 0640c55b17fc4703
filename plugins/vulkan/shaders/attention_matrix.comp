#version 450
/* bf16 attention on the matrix units. Each subgroup holds DOWN × M queries in registers, and the
 * workgroup passes over their keys 32 at a time, in two stages of shared memory with one barrier.
 *
 * How a matrix lies in a subgroup is the driver's secret, so a row's running peak would cost a trip
 * through shared memory for every tile. So a first sweep finds the peaks, element by element, and
 * the second needs no rescaling. For masks and biases, a matrix of its own elements' places tells a
 * thread which ones it has. Each operand has one scale in a workgroup. Bound by the exponentials
 * and by converting the keys. */
#include "matrix_extensions.glsl"

#include "packed.glsl"

#include "matrices.glsl"

layout(constant_id = 0) const uint DEPTH = 64; /* both head sizes are padded to it */
layout(constant_id = 1) const uint DOWN = 2;
layout(constant_id = 2) const bool ALIGNED = false; /* all three are bf16, in aligned runs of 8 */

READS(QUERY, uvec4, query_pieces);
READS(KEY, uvec4, key_pieces);
READS(VALUE, uvec4, value_pieces);

const uint HEIGHT = 4 * DOWN * M;
const uint LOADS = (KEY_TILE * DEPTH / 8 + TEAM - 1) / TEAM; /* of a tile, by a thread */
const float LIFT = 10; /* the weights are 2¹⁰ times too large, so that fp16 holds small ones */

/* Four tiles, which hold first the queries and last the results. Then each subgroup has rows of its
 * own, for its weights or one matrix of sums. A spare piece a row prevents bank conflicts. */
const uint PITCH = DEPTH / 8 + 1;
const uint AREA = KEY_TILE * PITCH;
const uint OWN_PITCH = (N > 16 ? N / 4 : KEY_TILE / 8) + 1;
shared uvec4 pieces[4 * AREA + HEIGHT * OWN_PITCH];
shared uint peaks_met[3];

#define OWN_ROWS (4 * AREA + gl_SubgroupID * DOWN * M * OWN_PITCH)
#define EACH(i, count) [[unroll]] for (uint i = 0; i < (count); i++)
#define EACH_ELEMENT(e) [[unroll]] for (int e = 0; e < places.length(); e++)

share at;
int end; /* of the keys that any of the queries sees */
vec3 scales;

LEFT queries[DOWN * (DEPTH / K)];
SUMS places, peaks[DOWN], totals[DOWN], mixed[DOWN * (DEPTH / N)];

/* Staging */

uvec4 loaded[2][LOADS]; /* bf16: queries or keys, and values */

uvec2 piece_at(uint i) {
    const uint piece = min(THREAD + i * TEAM, KEY_TILE * DEPTH / 8 - 1);
    return uvec2(piece / (DEPTH / 8), piece % (DEPTH / 8));
}

uvec4 load_piece(uint operand, int row, uint channel) {
    if (ALIGNED) {
        const uint first = START(operand) + place_of(operand, at.own, row, at.head) +
                           min(channel, size_of(operand) - 8);
        return operand == QUERY ? query_pieces[first / 8]
               : operand == KEY ? key_pieces[first / 8]
                                : value_pieces[first / 8];
    }
    uvec4 piece = uvec4(0);
    [[dont_unroll]] for (uint i = 0; i < 8; i += 2) {
        piece = uvec4(piece.yzw,
                      narrowed(vec2(element(operand, at.own, row, at.head, channel + i),
                                    element(operand, at.own, row, at.head, channel + i + 1))));
    }
    return piece;
}

void load_tile(uint operand, int first, int spacing) {
    EACH(i, LOADS) {
        loaded[operand / VALUE][i] =
            load_piece(operand, first + int(piece_at(i).x) * spacing, 8 * piece_at(i).y);
    }
}

mat2x4 numbers_of(uint operand, uint i) {
    const uvec4 piece = loaded[operand / VALUE][i] & -uint(8 * piece_at(i).y < size_of(operand));
    return mat2x4(widened(piece.xy), widened(piece.zw));
}

void stage_tile(uint operand, uint tile) {
    EACH(i, LOADS) {
        if (THREAD + i * TEAM < KEY_TILE * DEPTH / 8) {
            pieces[tile * AREA + piece_at(i).x * PITCH + piece_at(i).y] =
                watched(as_halves(numbers_of(operand, i) * scales[operand]));
        }
    }
}

/* The sample for a guess is one tile's worth, spread over the rows. */
void find_scales(bool is_guess) {
    if (THREAD < 3) {
        peaks_met[THREAD] = 0;
    }
    barrier();
    EACH(operand, 3) {
        const int begin = operand == QUERY ? at.top : 0;
        const int count = operand == QUERY ? int(HEIGHT) : int(divide_up(end, KEY_TILE) * KEY_TILE);
        uint peak = 0;
        for (int first = 0; first < (is_guess ? 1 : count); first += int(KEY_TILE)) {
            load_tile(operand, begin + first, is_guess ? count / int(KEY_TILE) : 1);
            EACH(i, LOADS) { peak = max(peak, peak_of(numbers_of(operand, i))); }
        }
        atomicMax(peaks_met[operand], peak);
    }
    barrier();
    EACH(operand, 3) { scales[operand] = scale_for(peaks_met[operand], is_guess); }
}

void load_queries() {
    for (uint tile = 0; tile < HEIGHT / KEY_TILE; tile++) {
        load_tile(QUERY, at.top + int(tile * KEY_TILE), 1);
        stage_tile(QUERY, tile);
    }
    barrier();
    EACH(i, DOWN) {
        EACH(k, DEPTH / K) {
            coopMatLoad(queries[i * (DEPTH / K) + k], pieces,
                        (gl_SubgroupID * DOWN + i) * M * PITCH + k * K / 8, PITCH, BY_ROW);
        }
    }
    barrier();
}

/* Rows of matrices */

/* Element (i, j) is i × N + j. */
void find_places() {
    for (uint quad = gl_SubgroupInvocationID; quad < M * N / 4; quad += TEAM / 4) {
        pieces[OWN_ROWS + quad / (N / 4) * OWN_PITCH + quad % (N / 4)] =
            floatBitsToUint(vec4(4 * quad + uvec4(0, 1, 2, 3)));
    }
    subgroupBarrier();
    coopMatLoad(places, pieces, OWN_ROWS, OWN_PITCH, BY_ROW);
    subgroupBarrier();
}

/* Each element becomes its row's total, or its row's largest. */
SUMS over_rows(SUMS each, bool adds) {
    coopMatStore(each, pieces, OWN_ROWS, OWN_PITCH, BY_ROW);
    subgroupBarrier();
    EACH_ELEMENT(e) {
        vec4 some = vec4(adds ? 0 : LOWEST);
        EACH(j, N / 4) {
            const vec4 more =
                uintBitsToFloat(pieces[OWN_ROWS + uint(places[e]) / N * OWN_PITCH + j]);
            some = adds ? some + more : max(some, more);
        }
        each[e] = adds ? some.x + some.y + (some.z + some.w)
                       : max(max(some.x, some.y), max(some.z, some.w));
    }
    subgroupBarrier();
    return each;
}

/* The sweeps */

/* Of block i of the subgroup's queries, with the N keys from `first` on */
SUMS scores_of(SUMS products, uint i, int first, bool is_plain) {
    const float unscale = inverse_of(scales[QUERY]) * inverse_of(scales[KEY]);
    if (is_plain) {
        return products * (unscale * a.scale * LOG2_E);
    }
    EACH_ELEMENT(e) {
        const uint query = (gl_SubgroupID * DOWN + i) * M + uint(places[e]) / N;
        products[e] = score_of(at.own, at.top + int(query), first + int(uint(places[e]) % N),
                               at.head, products[e] * unscale);
    }
    return products;
}

/* Leaves the weights in the subgroup's own rows, or only notes the peaks. */
void score_tile(uint tile, int first, bool weighs) {
    const bool is_plain =
        a.reach < 0 && a.longest < 0 && first + int(KEY_TILE) <= keys_of(at.own, at.top);
    for (uint j = 0; j < KEY_TILE / N; j++) {
        SUMS products[DOWN];
        EACH(i, DOWN) { products[i] = SUMS(0); }
        EACH(k, DEPTH / K) {
            RIGHT keys;
            coopMatLoad(keys, pieces, tile * AREA + j * N * PITCH + k * K / 8, PITCH, BY_COLUMN);
            EACH(i, DOWN) {
                products[i] = coopMatMulAdd(queries[i * (DEPTH / K) + k], keys, products[i]);
            }
        }
        EACH(i, DOWN) {
            SUMS scores = scores_of(products[i], i, first + int(j * N), is_plain);
            if (!weighs) {
                EACH_ELEMENT(e) { peaks[i][e] = max(peaks[i][e], scores[e]); }
            } else {
                EACH_ELEMENT(e) { scores[e] = exp2(scores[e] - peaks[i][e]); }
                totals[i] += scores;
                coopMatStore(MATRIX(float16_t, M, N, Accumulator)(scores), pieces,
                             OWN_ROWS + i * M * OWN_PITCH + j * N / 8, OWN_PITCH, BY_ROW);
            }
        }
    }
}

void mix_values(uint tile) {
    subgroupBarrier();
    for (uint k = 0; k < KEY_TILE / K; k++) {
        LEFT weights[DOWN];
        EACH(i, DOWN) {
            coopMatLoad(weights[i], pieces, OWN_ROWS + i * M * OWN_PITCH + k * K / 8, OWN_PITCH,
                        BY_ROW);
        }
        EACH(j, DEPTH / N) {
            RIGHT values;
            coopMatLoad(values, pieces, tile * AREA + k * K * PITCH + j * N / 8, PITCH, BY_ROW);
            EACH(i, DOWN) {
                mixed[i * (DEPTH / N) + j] =
                    coopMatMulAdd(weights[i], values, mixed[i * (DEPTH / N) + j]);
            }
        }
    }
}

/* The first turn only stages a tile, and the last stages one that is not used. */
void sweep(bool weighs) {
    uint stage = 0;
    for (int first = -int(KEY_TILE); first < end; first += int(KEY_TILE), stage ^= 1) {
        const int next = first + int(KEY_TILE) < end ? first + int(KEY_TILE) : first;
        load_tile(KEY, next, 1);
        if (weighs) {
            load_tile(VALUE, next, 1);
        }
        if (first >= 0) {
            score_tile(stage, first, weighs);
            if (weighs) {
                mix_values(2 + stage);
            }
        }
        stage_tile(KEY, stage ^ 1);
        if (weighs) {
            stage_tile(VALUE, 2 + (stage ^ 1));
        }
        barrier();
    }
}

void attend() {
    load_queries();
    EACH(i, DOWN) {
        peaks[i] = SUMS(LOWEST / 2); /* so a key that is not seen has no weight, even if none is */
        totals[i] = SUMS(0);
    }
    EACH(i, DOWN * (DEPTH / N)) { mixed[i] = SUMS(0); }
    [[dont_unroll]] for (bool weighs = false;; weighs = true) {
        sweep(weighs);
        if (weighs) {
            break;
        }
        EACH(i, DOWN) { peaks[i] = over_rows(peaks[i], false) - SUMS(LIFT); }
    }
    EACH(i, DOWN) {
        totals[i] = over_rows(totals[i], true);
        EACH(j, DEPTH / N) {
            EACH_ELEMENT(e) {
                precise const float mean =
                    mixed[i * (DEPTH / N) + j][e] * inverse_or_zero(totals[i][e]);
                mixed[i * (DEPTH / N) + j][e] = mean * inverse_of(scales[VALUE]);
            }
        }
    }
}

/* Through shared memory, so that the stores are adjacent. */
void store_results() {
    const uint pitch = DEPTH / 4 + 1;
    EACH(i, DOWN) {
        EACH(j, DEPTH / N) {
            coopMatStore(mixed[i * (DEPTH / N) + j], pieces, gl_SubgroupID * M * pitch + j * N / 4,
                         pitch, BY_ROW);
        }
        barrier();
        [[dont_unroll]] for (uint quad = THREAD; quad < M * DEPTH; quad += TEAM) {
            const uint row = quad / (DEPTH / 4);
            store(MIXED, at, int((row / M * DOWN + i) * M + row % M), quad % (DEPTH / 4) * 4,
                  uintBitsToFloat(pieces[row * pitch + quad % (DEPTH / 4)]));
        }
        barrier();
    }
}

void main() {
    at = share_at(GROUP, MIXED, int(HEIGHT), DEPTH, DEPTH);
    if (at.top >= at.own.queries) {
        return;
    }
    end = keys_of(at.own, at.top + int(HEIGHT) - 1);
    begin_guess();
    find_places();
    EACH(i, DOWN * (DEPTH / N)) { mixed[i] = SUMS(0); }
    [[dont_unroll]] for (bool is_guess = true; end > 0; is_guess = false) {
        find_scales(is_guess);
        attend();
        if (!is_guess || !was_guess_wrong()) {
            break;
        }
    }
    store_results();
}
