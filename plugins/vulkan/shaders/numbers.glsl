/* Tensors that may hold f32 or bf16, which lies two to a word and so needs no extension. Places
 * count elements from the tensor's start. */

#define IS_NARROW(slot) (narrow >> (slot)&1u)

/* NAME_at loads one number, and NAME_aligned four from a multiple of four; neither branches.
 * NAME_quad loads up to four from anywhere, and gives zeros for the rest. */
#define NUMBERS(slot, name)                                                                        \
    READS(slot, uint, name##_words);                                                               \
    READS(slot, uvec2, name##_pairs);                                                              \
    float name##_at(uint at) {                                                                     \
        const uint word = name##_words[(START(slot) + at) >> IS_NARROW(slot)];                     \
        return uintBitsToFloat(mix(word, half_of(word, START(slot) + at), IS_NARROW(slot) != 0));  \
    }                                                                                              \
    vec4 name##_aligned(uint at) {                                                                 \
        const uint first = (START(slot) + at) >> (1 + IS_NARROW(slot));                            \
        const uvec4 words = uvec4(name##_pairs[first], name##_pairs[first + 1 - IS_NARROW(slot)]); \
        return mix(uintBitsToFloat(words), widened(words.xy), bvec4(IS_NARROW(slot) != 0));        \
    }                                                                                              \
    vec4 name##_quad(uint at, int count) {                                                         \
        if (count >= 4 && (START(slot) + at) % 4 == 0) {                                           \
            return name##_aligned(at);                                                             \
        }                                                                                          \
        if (count <= 0) {                                                                          \
            return vec4(0);                                                                        \
        }                                                                                          \
        const uvec4 places = at + min(uvec4(0, 1, 2, 3), uint(count - 1));                         \
        return masked(ON_EACH(name##_at, places), first_of_four(count));                           \
    }

/* store_aligned_NAME stores four numbers at a multiple of four. store_NAME stores up to four
 * anywhere, where another thread may be writing the other half of a word. */
#define RESULTS(slot, name)                                                                        \
    UPDATES(slot, uint, name##_words);                                                             \
    UPDATES(slot, uvec2, name##_pairs);                                                            \
    UPDATES(slot, vec4, name##_quads);                                                             \
    void store_aligned_##name(uint at, vec4 numbers) {                                             \
        if (IS_NARROW(slot) != 0) {                                                                \
            name##_pairs[(START(slot) + at) / 4] =                                                 \
                uvec2(narrowed(numbers.xy), narrowed(numbers.zw));                                 \
        } else {                                                                                   \
            name##_quads[(START(slot) + at) / 4] = numbers;                                        \
        }                                                                                          \
    }                                                                                              \
    void store_##name(uint at, vec4 numbers, int count) {                                          \
        if (count >= 4 && (START(slot) + at) % 4 == 0) {                                           \
            store_aligned_##name(at, numbers);                                                     \
            return;                                                                                \
        }                                                                                          \
        at += START(slot);                                                                         \
        [[dont_unroll]] for (int i = 0; i < min(count, 4); i++, at++, numbers = numbers.yzwx) {    \
            const uint bits = floatBitsToUint(numbers.x);                                          \
            if (IS_NARROW(slot) != 0) {                                                            \
                atomicAnd(name##_words[at / 2], ~(0xFFFFu << at % 2 * 16));                        \
                atomicOr(name##_words[at / 2], round_bits(bits) >> 16 << at % 2 * 16);             \
            } else {                                                                               \
                name##_words[at] = bits;                                                           \
            }                                                                                      \
        }                                                                                          \
    }
