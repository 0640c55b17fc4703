#include "common/walk.h"

/* Axes that follow each other in every operand become one, which spares the kernel a division. */
walk walk_over(const rt_shape *shape, int32_t skipped, const int64_t *const *strides,
               int32_t count) {
    walk made = {.count = 1};
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        const int64_t extent = shape->extent[axis];
        if (axis == skipped || extent == 1) {
            continue;
        }
        bool follows = made.rank > 0;
        for (int32_t i = 0; follows && i < count; i++) {
            follows =
                strides[i] == NULL || made.stride[i][made.rank - 1] == strides[i][axis] * extent;
        }
        const int32_t last = follows ? made.rank - 1 : made.rank++;
        made.extent[last] = follows ? made.extent[last] * extent : extent;
        for (int32_t i = 0; i < count; i++) {
            made.stride[i][last] = strides[i] != NULL ? strides[i][axis] : 0;
        }
        made.count *= extent;
    }
    return made;
}
