#version 450
/* x is the weight. It, the mean and the square are written in place. */
#include "rows.glsl"

NUMBERS(1, mean)
NUMBERS(2, square)
NUMBERS(3, gradient)
READS(4, float, settings);
RESULTS(OUTPUT, new_weight)
RESULTS(OUTPUT - 1, new_mean)
RESULTS(OUTPUT - 2, new_square)

#define SETTING(name) settings[START(4) + ADAMW_##name]

void main() {
    const quad at = own_quad();
    const vec4 weight = LOAD(x, 0, at);
    const vec4 g = SETTING(SCALE) * LOAD(gradient, 3, at) + SETTING(PENALTY) * weight;
    vec4 mean = LOAD(mean, 1, at);
    vec4 square = LOAD(square, 2, at);
    mean += (g - mean) * SETTING(MEAN_SHARE);
    square += (g * g - square) * SETTING(SQUARE_SHARE);
    const vec4 move = mean / (sqrt(square) + SETTING(EPSILON));
    STORE(new_weight, at, SETTING(KEEP) * weight - SETTING(RATE) * move);
    STORE(new_mean, at, mean);
    STORE(new_square, at, square);
}
