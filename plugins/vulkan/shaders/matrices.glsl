/* The matrix units, through VK_KHR_cooperative_matrix in fp16 with f32 sums, for a workgroup of
 * four subgroups. Operands reach them through shared memory, in pieces of eight numbers.
 *
 * fp16 has more digits than bf16 but a narrow range, so numbers are scaled by powers of two. To
 * find the largest first would read them twice. So a workgroup guesses from a sample, and leaves
 * room for numbers 2¹⁰ times as large. If it meets a larger one, it finds the true peaks and starts
 * again. Either way, every number within 2⁻¹⁸ of its peak is exact, and a smaller one moves by less
 * than that share of the peak. */

layout(local_size_x_id = 3) in;
layout(constant_id = 4) const uint M = 16;
layout(constant_id = 5) const uint N = 16;
layout(constant_id = 6) const uint K = 16;
const uint TEAM = gl_WorkGroupSize.x;

#define MATRIX(type, rows, columns, use)                                                           \
    coopmat<type, gl_ScopeSubgroup, rows, columns, gl_MatrixUse##use>
#define SUMS MATRIX(float, M, N, Accumulator)
#define LEFT MATRIX(float16_t, M, K, A)
#define RIGHT MATRIX(float16_t, K, N, B)
#define BY_ROW gl_CooperativeMatrixLayoutRowMajor
#define BY_COLUMN gl_CooperativeMatrixLayoutColumnMajor

/* A peak is the exponent's bits of a largest magnitude. */
uvec4 peaks_of(vec4 numbers) { return floatBitsToUint(numbers) & INFINITY_BITS; }

uint peak_of(mat2x4 numbers) {
    const uvec4 peaks = max(peaks_of(numbers[0]), peaks_of(numbers[1]));
    return max(max(peaks.x, peaks.y), max(peaks.z, peaks.w));
}

/* Brings a guess just under 2⁵, and a true peak just under 2¹⁵. */
float scale_for(uint peak, bool is_guess) {
    return uintBitsToFloat(min((is_guess ? 258 : 268) - (peak >> 23), 253) << 23);
}

vec4 inverse_of(vec4 scales) { return uintBitsToFloat(0x7F000000u - floatBitsToUint(scales)); }
float inverse_of(float scale) { return inverse_of(vec4(scale)).x; }

uvec4 as_halves(mat2x4 numbers) {
    return uvec4(packHalf2x16(numbers[0].xy), packHalf2x16(numbers[0].zw),
                 packHalf2x16(numbers[1].xy), packHalf2x16(numbers[1].zw));
}

/* Bits 15 and 31 tell whether this thread has met 2¹⁵ or more. Infinity would not do as the sign,
 * since a device may round towards zero. */
uint carries = 0;
shared uint overflows;

uvec4 watched(uvec4 halves) {
    const uvec4 sums = (halves & 0x7FFF7FFFu) + 0x08000800u;
    carries |= sums.x | sums.y | sums.z | sums.w;
    return halves;
}

/* Call it before a barrier that comes before the work. */
void begin_guess() {
    if (THREAD == 0) {
        overflows = 0;
    }
}

/* The same for every thread. Call it once. */
bool was_guess_wrong() {
    if ((carries & 0x80008000u) != 0) {
        atomicOr(overflows, 1);
    }
    barrier();
    return overflows != 0;
}
