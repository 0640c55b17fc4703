/* The composites that work row by row. They are bound by memory. */
#define ARGUMENTS row_arguments
#include "common.glsl"

#include "fold.glsl"
#include "functions.glsl"

layout(local_size_x = THREADS) in;

READS(0, float, x);

float element(uint row, uint column) { return x[START(0) + row * a.stride + column]; }
