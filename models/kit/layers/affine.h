/* PyTorch's Linear and LayerNorm, as NAME.weight and NAME.bias, with its initial numbers. */
#ifndef RT_KIT_AFFINE_H
#define RT_KIT_AFFINE_H

#include "layers/weights.h"

#define AFFINE_EPSILON 1e-5F

typedef struct affine {
    const rt_stored *weight, *bias;
    rt_precision precision;
} affine;

typedef struct affine_style {
    const char *prefix;
    rt_precision precision;
    bool has_zero_bias; /* in a new model */
    bool is_split;      /* it is used through affine_columns, and so is never packed */
    bool is_frozen;
} affine_style;

affine affine_declare(weight_set *all, affine_style style, const char *name, int64_t outputs,
                      int64_t inputs);
affine affine_declare_norm(weight_set *all, const char *prefix, const char *name, int64_t width);

/* Each takes x [rows, inputs]. */

rt_value affine_apply(rt_graph *graph, const weight_set *all, affine layer, rt_value x,
                      rt_activation activation, rt_value residual);
rt_value affine_norm(rt_graph *graph, affine norm, rt_value x);

/* The part of a weight that multiplies some of the inputs. A layer whose input is several things
 * side by side is the sum of such parts' products. */
rt_value affine_columns(rt_graph *graph, affine layer, int64_t first, int64_t count);

/* x columnsᵀ + bias + residual. The last two may be NULL and RT_NONE. */
rt_value affine_part(rt_graph *graph, rt_value x, rt_value columns, const rt_stored *bias,
                     rt_value residual);

#endif
