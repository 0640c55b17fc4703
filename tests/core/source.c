/* Widening a checkpoint's 16-bit numbers. */
#include "checkpoint/checkpoint.h"
#include "support/rig.h"

#include <math.h>

enum { PATTERNS = 1 << 16 };

static double decode(uint32_t bits, int32_t fraction_bits) {
    const uint32_t top = (1U << (15 - fraction_bits)) - 1;
    const uint32_t exponent = (bits & 0x7FFFU) >> fraction_bits;
    const double fraction = ldexp(bits & ((1U << fraction_bits) - 1), -fraction_bits);
    double size = ldexp(fraction + (exponent > 0),
                        (int32_t)(exponent > 0 ? exponent : 1) - (int32_t)(top / 2));
    if (exponent == top) {
        size = fraction == 0 ? INFINITY : NAN;
    }
    return bits >> 15 != 0 ? -size : size;
}

static void every_f16_and_bf16_widens_exactly_from_an_odd_address(void **state) {
    (void)state;
    unsigned char *data = (unsigned char *)kept(PATTERNS + 1, 2) + 1;
    float *found = kept(PATTERNS, sizeof *found);
    double *expected = kept(PATTERNS, sizeof *expected);
    for (int32_t is_f16 = 0; is_f16 < 2; is_f16++) {
        for (size_t bits = 0; bits < PATTERNS; bits++) {
            data[2 * bits] = (unsigned char)bits;
            data[2 * bits + 1] = (unsigned char)(bits >> 8);
            expected[bits] = decode((uint32_t)bits, is_f16 ? 10 : 7);
        }
        source_read(&(source_tensor){.type = is_f16 ? SOURCE_F16 : SOURCE_BF16, .data = data}, 0,
                    PATTERNS, found);
        check_close(found, expected, PATTERNS, 0);
    }
    forget();
}

static void random_weights_do_not_depend_on_how_they_are_read(void **state) {
    (void)state;
    const source_tensor source = {.type = SOURCE_RANDOM, .shape = RT_SHAPE(10, 300), .seed = 5};
    float whole[3000];
    float part[7];
    source_read(&source, 0, 3000, whole);
    source_read(&source, 1001, 7, part);
    assert_memory_equal(part, whole + 1001, sizeof part);
    double square = 0;
    for (int32_t i = 0; i < 3000; i++) {
        square += whole[i] * whole[i] / 10;
    }
    assert_float_equal(square, 1, 0.05);
}

int main(int count, char **arguments) {
    (void)count;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_f16_and_bf16_widens_exactly_from_an_odd_address),
        cmocka_unit_test(random_weights_do_not_depend_on_how_they_are_read),
    };
    return rig_main(arguments, tests, COUNT(tests));
}
