/* The primitives that take a thread an element, on any strides. Bound by memory. */
#ifndef RT_CUDA_ELEMENTWISE_CUH
#define RT_CUDA_ELEMENTWISE_CUH

#include "common.cuh"
#include "rt/philox.h"

/* False for a thread past the end. */
template <int N> DEVICE bool locate_thread(const walk &places, int64_t (&offsets)[N]) {
    locate(places, thread_place(), offsets);
    return thread_place() < places.count;
}

/* An element of any type, as its bits. */
DEVICE uint32_t load_bits(const void *data, rt_dtype dtype, int64_t at) {
    return dtype == RT_BF16 ? load((const uint16_t *)data + at) : load((const uint32_t *)data + at);
}

DEVICE void store_bits(void *data, rt_dtype dtype, int64_t at, uint32_t bits) {
    if (dtype == RT_BF16) {
        store((uint16_t *)data + at, (uint16_t)bits);
    } else {
        store((uint32_t *)data + at, bits);
    }
}

template <typename T> DEVICE uint32_t bits_for(T value, rt_dtype dtype) {
    if (dtype != RT_I32) {
        return dtype == RT_BF16 ? round_pair((float)value, 0) : as_bits((float)value);
    }
    if (value >= (T)2147483648.0) {
        return INT32_MAX;
    }
    return value != value ? 0 : (uint32_t)(int32_t)larger(value, (T)INT32_MIN);
}

KERNEL(copy, primitive_arguments, BLOCK, 1) {
    int64_t at[1];
    if (!locate_thread(a.places, at)) {
        return;
    }
    uint32_t bits = load_bits(a.in[0], a.dtype, at[0]);
    if (a.dtype != a.out_dtype) {
        const float value = a.dtype == RT_I32    ? (float)(int32_t)bits
                            : a.dtype == RT_BF16 ? low_half(bits)
                                                 : as_float(bits);
        bits = bits_for(value, a.out_dtype);
    }
    store_bits(a.out, a.out_dtype, thread_place(), bits);
}

/* The walk's offset is the index along the axis. */
KERNEL(iota, primitive_arguments, BLOCK, 1) {
    int64_t at[1];
    if (locate_thread(a.places, at)) {
        store((uint32_t *)a.out + thread_place(),
              bits_for(a.start + a.step * (double)at[0], a.out_dtype));
    }
}

DEVICE float apply_unary(int32_t function, float x) {
    switch (function) {
    case RT_UNARY_NEGATE:
        return -x;
    case RT_UNARY_ABS:
        return fabsf(x);
    case RT_UNARY_EXP:
        /* CUDA's expf may be 2 ulp out. */
        return (float)exp((double)x);
    case RT_UNARY_LOG:
        return logf(x);
    case RT_UNARY_SQRT:
        return sqrtf(x);
    case RT_UNARY_SIN:
        return sinf(x);
    case RT_UNARY_COS:
        return cosf(x);
    case RT_UNARY_TANH:
        return tanhf(x);
    case RT_UNARY_ERF:
        return erff(x);
    default:
        return floorf(x);
    }
}

KERNEL(unary, primitive_arguments, BLOCK, 1) {
    int64_t at[1];
    if (locate_thread(a.places, at)) {
        store((float *)a.out + thread_place(),
              apply_unary(a.function, load((const float *)a.in[0] + at[0])));
    }
}

DEVICE float apply_arithmetic(int32_t function, float x, float y) {
    switch (function) {
    case RT_BINARY_ADD:
        return x + y;
    case RT_BINARY_SUBTRACT:
        return x - y;
    case RT_BINARY_MULTIPLY:
        return x * y;
    case RT_BINARY_DIVIDE:
        return x / y;
    case RT_BINARY_MIN:
        return x < y || x != x ? x : y;
    default:
        return x > y || x != x ? x : y;
    }
}

DEVICE uint32_t apply_arithmetic(int32_t function, int32_t x, int32_t y) {
    switch (function) {
    case RT_BINARY_ADD:
        return (uint32_t)x + (uint32_t)y;
    case RT_BINARY_SUBTRACT:
        return (uint32_t)x - (uint32_t)y;
    case RT_BINARY_MULTIPLY:
        return (uint32_t)x * (uint32_t)y;
    case RT_BINARY_DIVIDE:
        return y == 0 ? 0 : y == -1 ? 0U - (uint32_t)x : (uint32_t)(x / y);
    case RT_BINARY_MIN:
        return (uint32_t)smaller(x, y);
    default:
        return (uint32_t)larger(x, y);
    }
}

template <typename T> DEVICE bool compare(int32_t function, T x, T y) {
    return function == RT_BINARY_LESS ? x < y : function == RT_BINARY_EQUAL ? x == y : x <= y;
}

DEVICE uint32_t apply_binary(int32_t function, rt_dtype dtype, uint32_t x, uint32_t y) {
    if (function >= RT_BINARY_LESS) {
        return dtype == RT_I32 ? compare(function, (int32_t)x, (int32_t)y)
                               : compare(function, as_float(x), as_float(y));
    }
    return dtype == RT_I32 ? apply_arithmetic(function, (int32_t)x, (int32_t)y)
                           : as_bits(apply_arithmetic(function, as_float(x), as_float(y)));
}

DEVICE uint32_t load_word(const primitive_arguments &a, int input, int64_t at) {
    return load((const uint32_t *)a.in[input] + at);
}

KERNEL(binary, primitive_arguments, BLOCK, 1) {
    int64_t at[2];
    if (locate_thread(a.places, at)) {
        store((uint32_t *)a.out + thread_place(),
              apply_binary(a.function, a.dtype, load_word(a, 0, at[0]), load_word(a, 1, at[1])));
    }
}

KERNEL(choose, primitive_arguments, BLOCK, 1) {
    int64_t at[3];
    if (locate_thread(a.places, at)) {
        store((uint32_t *)a.out + thread_place(),
              load_word(a, 0, at[0]) != 0 ? load_word(a, 1, at[1]) : load_word(a, 2, at[2]));
    }
}

KERNEL(philox, primitive_arguments, BLOCK, 1) {
    int64_t at[5];
    if (!locate_thread(a.places, at)) {
        return;
    }
    rt_philox_words counter;
    UNROLLED for (int i = 0; i < 4; i++) { counter.word[i] = load_word(a, 1 + i, at[1 + i]); }
    const uint64_t key = load_word(a, 0, 0) | (uint64_t)load_word(a, 0, a.along[0]) << 32;
    store((float *)a.out + thread_place(), rt_philox_uniform(key, counter));
}

#endif
