/* The composites that work row by row, four numbers a thread at a time. They are bound by memory.
 */
#define ARGUMENTS row_arguments
#include "common.glsl"

#include "fold.glsl"
#include "functions.glsl"
#include "numbers.glsl"

layout(local_size_x = THREADS) in;

NUMBERS(0, x)

struct quad {
    uint row, column;
    int count; /* of the numbers from there to the row's end; 0 past the last row */
};

/* Where each thread has one quad */
quad own_quad() {
    const uint row = PLACE / divide_up(a.width, 4);
    const uint column = PLACE % divide_up(a.width, 4) * 4;
    return quad(row, column, row < a.rows ? int(a.width - column) : 0);
}

/* Where the lanes share a row */
#define EACH_QUAD(at)                                                                              \
    for (quad at = quad(LINE, 4 * LANE, int(a.width - 4 * LANE)); at.count > 0;                    \
         at.column += 4 * LANES, at.count -= int(4 * LANES))

/* From the input with that number, from a vector, and to a result */
#define LOAD(name, operand, at) name##_quad(at.row *a.strides[operand] + at.column, at.count)
#define LOAD_VECTOR(name, at) name##_quad(at.column, at.count)
#define STORE(name, at, numbers)                                                                   \
    store_##name(at.row *a.result_stride + at.column, numbers, at.count)

float total_of(vec4 sums) { return fold(FUNCTION_ADD, sums.x + sums.y + (sums.z + sums.w)); }

/* The mean of the lanes' row, or 0 if the norm is not centred; and what brings the rest to a root
 * mean square of 1. */
vec2 norm_terms() {
    float mean = 0;
    if (a.centred != 0) {
        vec4 sums = vec4(0);
        EACH_QUAD(at) { sums += LOAD(x, 0, at); }
        mean = total_of(sums) / float(a.width);
    }
    vec4 squares = vec4(0);
    EACH_QUAD(at) {
        const vec4 centred = masked(LOAD(x, 0, at) - mean, first_of_four(at.count));
        squares += centred * centred;
    }
    return vec2(mean, inversesqrt(total_of(squares) / float(a.width) + a.epsilon));
}

vec4 exponentials(quad at, float peak) {
    const vec4 shifted = LOAD(x, 0, at) - peak;
    return masked(ON_EACH(exponential, shifted), first_of_four(at.count));
}

/* The peak of the lanes' row, and the total of its exponentials after taking that off. */
vec2 softmax_terms() {
    vec4 peaks = vec4(LOWEST);
    EACH_QUAD(at) { peaks = max(peaks, mix(peaks, LOAD(x, 0, at), first_of_four(at.count))); }
    const float peak = fold(FUNCTION_MAX, max(max(peaks.x, peaks.y), max(peaks.z, peaks.w)));
    vec4 sums = vec4(0);
    EACH_QUAD(at) { sums += exponentials(at, peak); }
    return vec2(peak, total_of(sums));
}
