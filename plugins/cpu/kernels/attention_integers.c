/* Stages attention's operands as integers. Each query, key and value has a scale of its own, so
 * none depends on a later token. LANES of them are turned to lie along the lanes, where finding a
 * scale takes no shuffle.
 *
 * In shorts, a head is rounded to bf16 and then scaled to a Euclidean norm of SHORT_LIMIT. Rounding
 * adds under √size / 2 to that, so a score is within 2³¹ for any real size. A block's weights add
 * up to SHORT_LIMIT before they are rounded, so the same holds for their products with the values.
 * In bytes, the largest magnitude becomes BYTE_LIMIT. Queries and keys are first turned by a
 * Hadamard matrix, so that a large channel does not take all the bits. */
#include "kernels/attention.h"
#include "kernels/integers.h"
#include "kernels/transpose.h"

/* The channels of LANES heads, and what makes integers of them */
typedef struct turned {
    const vec *channels;
    vec scales, inverses;
} turned;

/* Makes each ROTATED channels √ROTATED times as long. */
INLINE void rotate(vec x[LANES]) {
    UNROLLED for (int span = 1; span < ROTATED; span *= 2) {
        UNROLLED for (int i = 0; i < LANES / 2; i++) { butterfly(&x[i + i / span * span], span); }
    }
}

/* A scale is NaN unless its head is finite. Lanes past `count` repeat the last row. */
INLINE turned load_heads(const item *at, int32_t input, int64_t head, int64_t row, int64_t count,
                         form of) {
    const int64_t size = at->step->in[input].extent[2];
    const int64_t stride = at->step->in[input].stride[0];
    const float *first = head_of(at, input, row, head);
    vec *channels = (vec *)(void *)(at->workspace + at->places.channels);
    vec peaks[2] = {splat(LEAST_PEAK), splat(LEAST_PEAK)};
    vec zeros[2] = {{0}};
    for (int64_t i = 0; i < size; i += LANES) {
        vec square[LANES];
        UNROLLED for (int64_t lane = 0; lane < LANES; lane++) {
            const float *from = first + smaller(lane, count - 1) * stride + i;
            PREFETCH(from, stride * 4 * LANES, TO_L1);
            square[lane] = load_up_to(from, size - i, 0);
        }
        transpose(square);
        if (of == BYTES && input != RT_ATTENTION_VALUE) {
            rotate(square);
        }
        UNROLLED for (int64_t k = 0; k < LANES; k++) {
            /* The rounding may turn a NaN into 0, but `zeros` has it by then. */
            zeros[k % 2] = multiply_add(square[k], splat(0), zeros[k % 2]);
            channels[i + k] = of == SHORTS ? (vec)round_number_to_bf16(square[k]) : square[k];
            peaks[k % 2] = larger_of(magnitude(channels[i + k]), peaks[k % 2]);
        }
    }
    vec extent = larger_of(peaks[0], peaks[1]);
    if (of == SHORTS && input != RT_ATTENTION_VALUE) {
        const vec unit = 1.0F / extent;
        vec squares[2] = {{0}};
        for (int64_t i = 0; i < size; i += 2) {
            UNROLLED for (int64_t k = 0; k < 2; k++) {
                squares[k] =
                    multiply_add(channels[i + k] * unit, channels[i + k] * unit, squares[k]);
            }
        }
        extent *= square_root(larger_of(squares[0] + squares[1], splat(1)));
    }
    const float limit = of == SHORTS ? SHORT_LIMIT : BYTE_LIMIT;
    return (turned){channels, extent * (1 / limit) + (zeros[0] + zeros[1]), limit / extent};
}

/* Adjacent channels share a word. */
INLINE vec_bits word_of(const turned *heads, int64_t word, form of) {
    vec_bits q[4];
    UNROLLED for (int64_t k = 0; k < numbers_in_word(of); k++) {
        q[k] = round_product(heads->channels[word * numbers_in_word(of) + k], heads->inverses);
    }
    return of == SHORTS ? join_shorts(q[0], q[1]) : join_bytes(q, 1);
}

INLINE void quantise_queries(const item *at, int64_t row, int64_t count, form of, vec *words,
                             vec *scales, vec *starts) {
    const turned heads = load_heads(at, RT_ATTENTION_QUERY, at->head, row, count, of);
    vec_bits offsets = {0};
    for (int64_t word = 0; word < words_in_head(at, of); word++) {
        const vec_bits joined = word_of(&heads, word, of);
        words[word * VECTORS] = (vec)joined;
        offsets = of == BYTES ? add_byte_products((vec_bits){0} + BYTE_OFFSETS, joined, offsets)
                              : offsets;
    }
    *scales = of == BYTES ? heads.scales * (1.0F / ROTATED) : heads.scales;
    *starts = (vec)-offsets;
}

/* As [word][KEY_BLOCK]. Bytes are offset, as a weight's are. */
INLINE void quantise_keys(const item *at, int64_t first, int64_t count, form of) {
    for (int64_t j = 0; j < count; j += LANES) {
        const turned heads =
            load_heads(at, RT_ATTENTION_KEY, at->group, at->first_key + first + j, count - j, of);
        store(at->workspace + at->places.key_scales + j, heads.scales);
        for (int64_t word = 0; word < words_in_head(at, of); word++) {
            store(at->workspace + at->places.keys + word * KEY_BLOCK + j,
                  (vec)(word_of(&heads, word, of) ^ (of == BYTES ? BYTE_OFFSETS : 0)));
        }
    }
}

/* As [channel][KEY_BLOCK], so adjacent keys share a word. */
INLINE void quantise_values(const item *at, int64_t first, int64_t count, form of) {
    const int64_t bytes = 4 / numbers_in_word(of);
    for (int64_t j = 0; j < count; j += LANES) {
        const turned heads =
            load_heads(at, RT_ATTENTION_VALUE, at->group, at->first_key + first + j, count - j, of);
        store(at->workspace + at->places.value_scales + j, heads.scales);
        /* A weight's rounding would lose a NaN, so the key takes it too. */
        float *key_scales = at->workspace + at->places.key_scales + j;
        store(key_scales, multiply_add(heads.scales, splat(0), load(key_scales)));
        char *to = (char *)(at->workspace + at->places.values) + j * bytes;
        for (int64_t i = 0; i < round_up(at->value_size, ROWS); i++, to += KEY_BLOCK * bytes) {
            (of == BYTES ? store_as_bytes : store_as_shorts)(to,
                                                             heads.channels[i] * heads.inverses);
        }
    }
}

#define IN_FORM(function, ...)                                                                     \
    if (HAS_BYTE_PRODUCT && (of == BYTES || !USES_SHORTS)) {                                       \
        const form known = BYTES;                                                                  \
        function(__VA_ARGS__);                                                                     \
    } else {                                                                                       \
        const form known = SHORTS;                                                                 \
        function(__VA_ARGS__);                                                                     \
    }

void AT_LEVEL(quantise_queries)(const item *at, int64_t row, int64_t count, form of, vec *words,
                                vec *scales, vec *starts) {
    IN_FORM(quantise_queries, at, row, count, known, words, scales, starts)
}

void AT_LEVEL(quantise_keys)(const item *at, int64_t first, int64_t count, form of) {
    IN_FORM(quantise_keys, at, first, count, known)
}

void AT_LEVEL(quantise_values)(const item *at, int64_t first, int64_t count, form of) {
    IN_FORM(quantise_values, at, first, count, known)
}
