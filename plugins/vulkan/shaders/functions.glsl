/* Elementary functions to about an ulp. Vulkan's own may be out by 2⁻¹¹, and it has no erf. */

/* eˣ = 2ⁿ eʳ with |r| ≤ ln 2 / 2. The power comes in two halves, so that each is a normal number.
 */
float exponential(float x) {
    const float bounded = clamp(x, -104.0, 89.0);
    const float n = roundEven(bounded * LOG2_E);
    precise float r = (bounded - n * 0.693115234375) - n * 3.19461849453094e-5;
    float series = 1.0 / 5040;
    [[unroll]] for (int factorial = 720, i = 6; i >= 0; factorial /= max(i, 1), i--) {
        series = series * r + 1.0 / float(factorial);
    }
    const int low = int(n) >> 1;
    precise float y =
        series * intBitsToFloat(low + 127 << 23) * intBitsToFloat(int(n) - low + 127 << 23);
    return is_nan(x) ? x : y;
}

/* x = 2ⁿ m with m near 1, and ln m = 2 artanh((m − 1) / (m + 1)). */
float logarithm(float x) {
    const uint bits = floatBitsToUint(x);
    const int n = int(bits - 0x3F3504F3u) >> 23;
    const float m = uintBitsToFloat(bits - uint(n << 23));
    const float s = (m - 1) / (m + 1);
    float series = 0;
    [[unroll]] for (int odd = 9; odd > 1; odd -= 2) {
        series = (series + 2.0 / float(odd)) * (s * s);
    }
    precise float y =
        float(n) * 0.693115234375 + (2 * s + (s * series + float(n) * 3.19461849453094e-5));
    const bool is_zero = (bits & 0x7FFFFFFFu) < 0x800000u;
    return is_zero                ? uintBitsToFloat(0xFF800000u)
           : bits < INFINITY_BITS ? y
                                  : uintBitsToFloat(bits == INFINITY_BITS ? bits : NAN_BITS);
}

/* sin(x + quarters × π / 2). π / 2 comes in parts so short that each product is exact for |x| up to
 * about 10⁴; the error grows past that. */
float sine(float x, int quarters) {
    const float n = roundEven(x * 0.636619772367581343);
    precise float r = ((x - n * 1.5703125) - n * 4.837512969970703125e-4) - n * 7.54978995489188e-8;
    const int turn = int(n) + quarters;
    const float q = r * r;
    const float odd =
        r + r * q * (-1.0 / 6 + q * (1.0 / 120 + q * (-1.0 / 5040 + q * (1.0 / 362880))));
    const float even =
        1 + q * (-0.5 + q * (1.0 / 24 + q * (-1.0 / 720 + q * (1.0 / 40320 - q / 3628800))));
    const float y = (turn & 1) == 0 ? odd : even;
    const bool is_finite = (floatBitsToUint(x) & INFINITY_BITS) != INFINITY_BITS;
    return !is_finite ? uintBitsToFloat(NAN_BITS) : (turn & 2) == 0 ? y : -y;
}

float hyperbolic_tangent(float x) {
    const float q = x * x;
    const float near =
        x + x * q * (-1.0 / 3 + q * (2.0 / 15 + q * (-17.0 / 315 + q * (62.0 / 2835))));
    const float far = 1 - 2 / (exponential(2 * min(abs(x), 20.0)) + 1);
    return is_nan(x) ? x : abs(x) < 0.25 ? near : x < 0 ? -far : far;
}

/* Taylor's series below 1. Above, erfc x = e^(−x²) P(t) with t = 2 / (2 + x) − 1 / 2, where P is a
 * least-squares fit on [1, 4]. */
float error_function(float x) {
    const float size = min(abs(x), 4.0);
    float series = 0;
    [[unroll]] for (int n = 10; n > 0; n--) {
        series = (series + 1.0 / float(2 * n + 1)) * (size * size * (-1.0 / float(n)));
    }
    const float t = 2 / (2 + size) - 0.5;
    const float fit =
        0.255395678 +
        t * (0.854371903 +
             t * (0.966631626 +
                  t * (0.631760203 + t * (0.0598455153 + t * (-0.218426629 + t * -0.0569966928)))));
    const float y = size < 1 ? size + size * (0.128379167095512574 + 1.12837916709551257 * series)
                             : 1 - exponential(-size * size) * fit;
    return is_nan(x) ? x : x < 0 ? -y : y;
}

float activated(float x, uint activation) {
    if (activation == ACTIVATION_SILU) {
        return x / (1 + exponential(min(-x, 87.0)));
    }
    if (activation == ACTIVATION_GELU) {
        return 0.5 * x * (1 + error_function(x * 0.707106781186547524));
    }
    return activation == ACTIVATION_RELU && !is_nan(x) && x < 0 ? 0 : x;
}
