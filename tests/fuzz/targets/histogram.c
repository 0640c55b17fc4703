#include "formats/histogram.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { MOST = 300 };
    double weights[MOST + 1] = {0};
    rt_error error;
    fuzz_was_valid = fuzz_accepts(histogram_read(fuzz_file(data, size),
                                                 &(histogram){.most = MOST, .weights = weights},
                                                 &fuzz_observer, &error),
                                  &error);
    for (int32_t i = 0; fuzz_was_valid && i <= MOST; i++) {
        REQUIRE(i == 0 ? weights[i] == 0 : weights[i] >= 0);
    }
    return 0;
}
