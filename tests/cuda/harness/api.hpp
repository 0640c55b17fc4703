/* What the files that stand in for the driver's functions share. */
#ifndef RT_HARNESS_API_HPP
#define RT_HARNESS_API_HPP

#include "machine.hpp"

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

/* Opens a function that may be made to fail. */
#define MAY_FAIL()                                                                                 \
    if (harness::is_failing(__func__)) {                                                           \
        return CUDA_ERROR_LAUNCH_FAILED;                                                           \
    }

/* Opens one that needs a context too. */
#define IN_CONTEXT()                                                                               \
    harness::require_context(__func__);                                                            \
    MAY_FAIL()

namespace harness {

/* Faults if any stream is being captured. */
__attribute__((visibility("default"))) void require_no_capture(const char *function);

/* Opens a function that frees an object. It is not traced, and cannot be made to fail. */
inline void begin_freeing(const char *function) {
    require_context(function);
    require_no_capture(function);
    count_object(-1);
}

} // namespace harness

#endif
