/* The linear op: one product if cuBLASLt can do the whole epilogue, and else a second kernel too.
 *
 * Activations always go to that kernel, since cuBLASLt's GELU is the tanh form and it does not say
 * what its ReLU makes of a NaN. The product has the output's type, and is finished in place unless
 * gated. */
#include "ops/emit.h"

static bool is_narrow(const rt_step *step) {
    return step->inputs[RT_LINEAR_WEIGHT].dtype != RT_F32;
}

/* As one row, to be narrowed with the output. */
static rt_tensor bias_row(const rt_step *step) {
    rt_tensor row = step->inputs[RT_LINEAR_BIAS];
    const bool is_wanted = row.layout != RT_LAYOUT_ABSENT && step->outputs[0].dtype == RT_BF16;
    row.shape = RT_SHAPE(1, is_wanted ? row.shape.extent[0] : 0);
    return row;
}

uint64_t linear_workspace(const rt_step *step) {
    const rt_tensor bias = bias_row(step);
    return narrowed_bytes(&bias) + widened_bytes(&step->inputs[RT_LINEAR_WEIGHT]) +
           (is_narrow(step) ? narrowed_bytes(&step->inputs[RT_LINEAR_X]) : 0) +
           (step->attributes.linear.gated ? 2 * step->outputs[0].bytes : 0);
}

/* cuBLASLt adds its bias after scaling, and wants both bias and residual in the output's type. */
static bool is_one_product(const finish_arguments *then) {

    return then->activation == RT_ACTIVATION_NONE && !then->gated &&
           !(then->out.narrow && then->residual.data != NULL) &&
           (then->bias == NULL || then->scale == 1);
}

static void emit_plain_product(emitter *to, const product *bare) {
    emit_matmul(to, (matmul_arguments){
                        .batches = {.count = 1},
                        .a = {bare->x.data, bare->x.stride, 1, bare->x.narrow},
                        .b = {bare->weight.data, bare->weight.stride, 1, bare->weight.narrow},
                        .out = bare->out,
                        .rows = bare->rows,
                        .columns = bare->columns,
                        .depth = bare->depth});
}

static void report_plain_product(const emitter *to, const product *bare) {
    rt_context *context = to->context;
    if (to->status == RT_OK && !context->reported_plain_product) {
        context->reported_plain_product = true;
        rt_say(context->observer, RT_WARNING,
               "cuBLASLt has no algorithm for a product of %lld × %lld × %lld; using the plain "
               "kernel, which is slower",
               (long long)bare->rows, (long long)bare->depth, (long long)bare->columns);
    }
}

void emit_linear(emitter *to, const rt_step *step) {
    const rt_tensor *x = &step->inputs[RT_LINEAR_X];
    const rt_tensor *weight = &step->inputs[RT_LINEAR_WEIGHT];
    char *workspace = address_of(step->workspace.buffer, step->workspace.offset);
    finish_arguments then = {.residual = matrix_of(&step->inputs[RT_LINEAR_RESIDUAL]),
                             .out = matrix_of(&step->outputs[0]),
                             .bias = data_of(&step->inputs[RT_LINEAR_BIAS]),
                             .rows = x->shape.extent[0],
                             .width = step->outputs[0].shape.extent[1],
                             .activation = step->attributes.linear.activation,
                             .gated = step->attributes.linear.gated,
                             .scale = step->attributes.linear.scale};
    const matrix used = emit_widened(to, weight, &workspace);
    product bare = {.x = is_narrow(step) ? emit_narrowed(to, x, &workspace) : matrix_of(x),
                    .weight = used,
                    .scale = 1,
                    .rows = then.rows,
                    .columns = weight->shape.extent[0],
                    .depth = weight->shape.extent[1]};
    then.x = bare.out = then.gated ? (matrix){workspace, bare.columns, then.out.narrow} : then.out;

    product whole = bare;
    whole.residual = then.residual;
    whole.bias = then.bias;
    whole.scale = then.scale;
    const rt_tensor bias = bias_row(step);
    if (narrowed_bytes(&bias) > 0 && is_one_product(&then)) {
        whole.bias = emit_narrowed(to, &bias, &workspace).data;
    }
    if (!to->context->tuned[TUNED_PRODUCTS] || bare.depth == 0) {
        emit_plain_product(to, &bare);
    } else if (is_one_product(&then) && emit_product(to, &whole)) {
        return;
    } else if (!emit_product(to, &bare)) {
        report_plain_product(to, &bare);
        emit_plain_product(to, &bare);
    }
    emit_finish(to, then);
}
