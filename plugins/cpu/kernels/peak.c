/* Loops that do nothing but use the multipliers, or nothing but read memory. */
#include "kernels/bytes.h"
#include "kernels/level.h"

enum { CHAINS = REGISTERS / 4 * 3, SWEEP_AHEAD = 1024 };

/* The chains start and end in a volatile, so the compiler can neither merge nor drop them. */
INLINE void spin_with(rt_dtype dtype, int64_t rounds) {
    volatile float source = 0.5F;
    const vec factor = splat(source);
    vec sums[CHAINS];
    UNROLLED for (int i = 0; i < CHAINS; i++) { sums[i] = splat(source); }
    for (int64_t round = 0; round < rounds; round++) {
        UNROLLED for (int i = 0; i < CHAINS; i++) {
            sums[i] = dtype == RT_Q8 ? (vec)add_byte_products((vec_bits)factor, (vec_bits)factor,
                                                              (vec_bits)sums[i])
                      : dtype == RT_BF16 ? add_pair_products(factor, factor, sums[i])
                                         : multiply_add(sums[i], factor, factor);
        }
    }
    UNROLLED for (int i = 0; i < CHAINS; i++) { source = sum_lanes(sums[i]); }
}

double AT_LEVEL(spin)(rt_dtype dtype, int64_t rounds) {
    const double flops = 2.0 * LANES * CHAINS * (double)rounds;
    if (rt_dtype_is_quantised(dtype)) {
        spin_with(RT_Q8, rounds);
        return 4 * flops;
    }
    if (HAS_PAIR_PRODUCT && dtype == RT_BF16) {
        spin_with(RT_BF16, rounds);
        return 2 * flops;
    }
    spin_with(RT_F32, rounds);
    return flops;
}

INLINE uint32_t sweep_with(const char *data, size_t bytes, size_t streams, bool prefetch) {
    const size_t length = bytes / streams;
    vec_bits sum = {0};
    for (size_t at = 0; at < length; at += CACHE_LINE) {
        UNROLLED for (size_t stream = 0; stream < streams; stream++) {
            const char *line = data + stream * length + at;
            if (prefetch) {
                PREFETCH(line, SWEEP_AHEAD, TO_L1);
            }
            UNROLLED for (size_t i = 0; i < CACHE_LINE; i += sizeof(vec)) {
                sum ^= (vec_bits)load(line + i);
            }
        }
    }
    return sum[0] ^ (uint32_t)(sum_lanes((vec)sum) > 0);
}

uint32_t AT_LEVEL(sweep)(const char *data, size_t bytes, int32_t streams, bool prefetch) {
    switch (streams) {
    case 1:
        return sweep_with(data, bytes, 1, prefetch);
    case 2:
        return sweep_with(data, bytes, 2, prefetch);
    case 4:
        return sweep_with(data, bytes, 4, prefetch);
    default:
        return sweep_with(data, bytes, 8, prefetch);
    }
}
