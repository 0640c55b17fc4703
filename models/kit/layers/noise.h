/* Random numbers on the host, each from the seed and a counter of its own. */
#ifndef RT_KIT_NOISE_H
#define RT_KIT_NOISE_H

#include "rt/philox.h"

#include <math.h>

/* Graphs count their sites of noise up from 0, in the same word of the counter. */
typedef enum noise_use {
    NOISE_WEIGHTS = 1 << 30,
    NOISE_ORDER,
    NOISE_SPLIT,
    NOISE_EXAMPLES,
    NOISE_LATENTS,
    NOISE_TEACHER,
    NOISE_POLICY,
} noise_use;

static inline rt_philox_words noise_words(uint64_t seed, noise_use use, uint64_t a, uint64_t b,
                                          uint64_t c) {
    return rt_philox(seed, (rt_philox_words){{(uint32_t)a, (uint32_t)b, use, (uint32_t)c}});
}

/* In (0, 1) */
static inline double noise_uniform(uint32_t word) { return (word + 0.5) * 0x1p-32; }

/* Each of these takes two words. */

static inline double noise_normal(const uint32_t *words) {
    return sqrt(-2 * log(noise_uniform(words[0]))) * cos(2 * M_PI * noise_uniform(words[1]));
}

static inline uint64_t noise_below(const uint32_t *words, uint64_t limit) {
    return (words[0] | (uint64_t)words[1] << 32) % limit;
}

#endif
