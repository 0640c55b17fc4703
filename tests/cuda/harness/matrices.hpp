/* What the stand-ins for the libraries of products share. */
#ifndef RT_HARNESS_MATRICES_HPP
#define RT_HARNESS_MATRICES_HPP

#include "machine.hpp"
#include "rt/tensor.h"

#include <vector>

namespace harness {

/* `count` lines of signed bytes, bf16 or f32, by their `size`, which start `stride` numbers apart.
 */
inline std::vector<float> read_lines(uint64_t address, uint64_t count, uint64_t length,
                                     uint64_t stride, uint64_t size) {
    std::vector<float> values(count * length);
    std::vector<uint16_t> halves(2 * length);
    for (uint64_t line = 0; line < count; line++) {
        float *to = &values[line * length];
        read_block(address + line * stride * size, size == 4 ? (void *)to : halves.data(),
                   length * size);
        for (uint64_t i = 0; i < length && size < 4; i++) {
            to[i] =
                size == 2 ? rt_bf16_widen(halves[i]) : (float)((const int8_t *)halves.data())[i];
        }
    }
    return values;
}

/* It is exact for bytes. Several sums at once let the processor overlap them. */
inline double dot_product(const float *a, const float *b, uint64_t count) {
    double sums[4] = {};
    uint64_t at = 0;
    for (; at + 4 <= count; at += 4) {
        for (uint64_t i = 0; i < 4; i++) {
            sums[i] += (double)a[at + i] * b[at + i];
        }
    }
    for (; at < count; at++) {
        sums[0] += (double)a[at] * b[at];
    }
    return sums[0] + sums[1] + sums[2] + sums[3];
}

} // namespace harness

#endif
