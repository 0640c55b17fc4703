#ifndef RT_OPS_PRIMITIVE_GRADIENTS_H
#define RT_OPS_PRIMITIVE_GRADIENTS_H

#include "ops/ops.h"

OP_GRADIENT(differentiate_copy);
OP_GRADIENT(differentiate_unary);
OP_GRADIENT(differentiate_binary);
OP_GRADIENT(differentiate_select);
OP_GRADIENT(differentiate_reduce);
OP_GRADIENT(differentiate_prefix_sum);
OP_GRADIENT(differentiate_matmul);
OP_GRADIENT(differentiate_gather);
OP_GRADIENT(differentiate_scatter);

#endif
