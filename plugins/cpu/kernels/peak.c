/* Loops that do nothing but use the multipliers, or nothing but read memory. */
#include "kernels/integers.h"
#include "kernels/level.h"
#include "kernels/matrices.h"

enum { CHAINS = REGISTERS / 4 * 3, SWEEP_AHEAD = 1024 };

/* The chains start and end in a volatile, so the compiler can neither merge nor drop them. A sum
 * is the addend, as Arm overwrites that, and a factor too, so that no product can be hoisted. */
INLINE void spin_floats(rt_dtype dtype, int64_t rounds) {
    volatile float source = 0x1p-30F; /* so small that no sum grows */
    const vec factor = splat(source);
    vec sums[CHAINS];
    UNROLLED for (int i = 0; i < CHAINS; i++) { sums[i] = splat(source); }
    for (int64_t round = 0; round < rounds; round++) {
        UNROLLED for (int i = 0; i < CHAINS; i++) {
            sums[i] = dtype == RT_BF16 ? add_pair_products(factor, factor, sums[i])
                                       : multiply_add(sums[i], factor, sums[i]);
        }
    }
    UNROLLED for (int i = 0; i < CHAINS; i++) { source = sum_lanes(sums[i]); }
}

/* The sums keep the instruction's own type. If they are read as another after the loop, GCC 12
 * carries each in both, and spills them. */
INLINE void spin_integers(bool in_shorts, int64_t rounds) {
    volatile vec_ints source = {1};
    const vec_bits factor = (vec_bits)source;
    vec_ints sums[CHAINS];
    UNROLLED for (int i = 0; i < CHAINS; i++) { sums[i] = source; }
    for (int64_t round = 0; round < rounds; round++) {
        UNROLLED for (int i = 0; i < CHAINS; i++) {
            sums[i] = (vec_ints)(in_shorts ? add_short_products(factor, factor, (vec_bits)sums[i])
                                           : add_byte_products(factor, factor, (vec_bits)sums[i]));
        }
    }
    UNROLLED for (int i = 0; i < CHAINS; i++) { source = sums[i]; }
}

#if HAS_MATRICES
#define PAIR_PRODUCTS(sum) _tile_dpbf16ps(sum, 4, 5)
#define BYTE_PRODUCTS(sum) _tile_dpbsud(sum, 4, 5)

static double spin_matrices(rt_dtype dtype, int64_t rounds) {
    matrices_open();
    for (int64_t round = 0; dtype == RT_BF16 && round < rounds; round++) {
        EACH_SUM(PAIR_PRODUCTS);
    }
    for (int64_t round = 0; dtype != RT_BF16 && round < rounds; round++) {
        EACH_SUM(BYTE_PRODUCTS);
    }
    _tile_release();
    const double depth = dtype == RT_BF16 ? MATRIX_INPUTS : MATRIX_ROW_BYTES;
    return 2.0 * MATRIX_ROWS * LANES * depth * 4 * (double)rounds;
}
#endif

double AT_LEVEL(spin)(rt_dtype dtype, int64_t rounds) {
#if HAS_MATRICES
    if (dtype != RT_F32) {
        return spin_matrices(dtype, rounds / 4);
    }
#endif
    const double flops = 2.0 * LANES * CHAINS * (double)rounds;
    if (rt_dtype_is_quantised(dtype)) {
        spin_integers(false, rounds);
        return 4 * flops;
    }
    if (USES_SHORTS && dtype == RT_BF16) {
        spin_integers(true, rounds);
        return 2 * flops;
    }
    if (HAS_PAIR_PRODUCT && dtype == RT_BF16) {
        spin_floats(RT_BF16, rounds);
        return 2 * flops;
    }
    spin_floats(RT_F32, rounds);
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
