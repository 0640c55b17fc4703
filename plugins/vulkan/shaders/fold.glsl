/* Binary functions, and folding a value over the threads that share a line. */

/* 1 gives each thread a line of its own, and THREADS each workgroup. */
layout(constant_id = 0) const uint LANES = 1;
#define LINE (PLACE / LANES)
#define LANE (THREAD % LANES)

uint on_integers(uint function, int x, int y) {
    switch (function) {
    case 0:
        return uint(x) + uint(y);
    case 1:
        return uint(x) - uint(y);
    case 2:
        return uint(x) * uint(y);
    case 3:
        return y == 0 ? 0 : y == -1 ? 0 - uint(x) : uint(x / y);
    case 4:
        return uint(min(x, y));
    case 5:
        return uint(max(x, y));
    case 6:
        return uint(x < y);
    case 7:
        return uint(x <= y);
    default:
        return uint(x == y);
    }
}

/* `function` is an rt_binary_function, and the values are bits. */
uint combine(uint function, uint type, uint x, uint y) {
    if (type == TYPE_I32) {
        return on_integers(function, int(x), int(y));
    }
    const bool has_nan = is_nan(x) || is_nan(y);
    if (function >= FUNCTION_LESS) {
        return has_nan ? 0 : on_integers(function, order_of(x), order_of(y));
    }
    if (function >= FUNCTION_MIN) {
        return has_nan                                                     ? NAN_BITS
               : (order_of(x) < order_of(y)) == (function == FUNCTION_MIN) ? x
                                                                           : y;
    }
    const float p = uintBitsToFloat(x);
    const float q = uintBitsToFloat(y);
    return floatBitsToUint(function == 0   ? p + q
                           : function == 1 ? p - q
                           : function == 2 ? p * q
                                           : p / q);
}

shared uint folded[THREADS + 8];

/* Every lane gets the same result. */
uint fold(uint function, uint type, uint value) {
    if (LANES == 1) {
        return value;
    }
    folded[THREAD] = value;
    barrier();
    if (THREAD < 8) {
        [[unroll]] for (uint i = 8; i < THREADS; i += 8) {
            value = combine(function, type, value, folded[THREAD + i]);
        }
        folded[THREADS + THREAD] = value;
    }
    barrier();
    value = folded[THREADS];
    [[unroll]] for (uint i = 1; i < 8; i++) {
        value = combine(function, type, value, folded[THREADS + i]);
    }
    return value;
}

float fold(uint function, float value) {
    return uintBitsToFloat(fold(function, TYPE_F32, floatBitsToUint(value)));
}
