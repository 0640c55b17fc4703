/* A heap sort of integer keys. The C library's qsort allocates. */
#include "order.h"

#include <math.h>
#include <string.h>

/* Smaller for a larger number, and the same for both zeros. */
static uint64_t key_of(float value) {
    if (isnan(value)) {
        return UINT32_MAX;
    }
    value = value == 0 ? 0 : value;
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits >> 31 != 0 ? bits : 0x7FFFFFFFU - bits;
}

static void sift_down(uint64_t *heap, int64_t at, int64_t count) {
    const uint64_t moving = heap[at];
    for (int64_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1] > heap[child];
        if (heap[child] <= moving) {
            break;
        }
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

void order_descending(const float *values, int64_t stride, int64_t count, uint64_t *ranked) {
    for (int64_t i = 0; i < count; i++) {
        ranked[i] = key_of(values[i * stride]) << 32 | (uint64_t)i;
    }
    for (int64_t i = count / 2 - 1; i >= 0; i--) {
        sift_down(ranked, i, count);
    }
    for (int64_t last = count - 1; last > 0; last--) {
        const uint64_t largest = ranked[0];
        ranked[0] = ranked[last];
        ranked[last] = largest;
        sift_down(ranked, 0, last);
    }
}
