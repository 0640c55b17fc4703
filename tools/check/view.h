/* Operands as a model's graph hands them over: as some columns of a wider matrix, and as the result
 * of a bf16 product, which a backend that narrows may keep in bf16. */
#ifndef RT_CHECK_VIEW_H
#define RT_CHECK_VIEW_H

#include "check/reference.h"

typedef struct view {
    const float *wide; /* NULL for an input that is left out */
    rt_shape shape;
    int64_t margin;            /* columns on each side of a row, which is all but the first axis */
    const rt_stored *identity; /* through which the wide matrix goes, or NULL */
} view;

/* If `is_fed`, the numbers arrive rounded to bf16. */
view view_of(const float *data, rt_shape shape, int64_t margin, bool is_fed);
rt_value given_view(trial *test, const view *of);

/* A bf16 weight [width, width] */
const rt_stored *identity_of(rt_store *store, int64_t width);

#endif
