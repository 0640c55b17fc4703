#version 450
#include "walk.glsl"

#include "functions.glsl"

/* In the order of rt_unary_function */
float applied(float x) {
    switch (FUNCTION) {
    case 0:
        return -x;
    case 1:
        return abs(x);
    case 2:
        return exponential(x);
    case 3:
        return logarithm(x);
    case 4:
        return order_of(floatBitsToUint(x)) < 0 ? uintBitsToFloat(NAN_BITS) : sqrt(x);
    case 5:
        return sine(x, 0);
    case 6:
        return sine(x, 1);
    case 7:
        return hyperbolic_tangent(x);
    case 8:
        return error_function(x);
    default:
        return floor(x);
    }
}

void main() {
    if (PLACE < a.count) {
        const offsets at = locate(PLACE);
        result[at.result] = floatBitsToUint(applied(uintBitsToFloat(first[at.first])));
    }
}
