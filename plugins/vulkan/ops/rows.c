/* The composites that work row by row. */
#include "ops/emit.h"

/* Sampling looks again, with two more passes, each time that top-p drops its choice. Each look
 * leaves about half of the tokens, so this many are all but never reached. */
static int64_t most_passes(int64_t tokens) {
    int64_t passes = 8;
    for (; tokens > 1; tokens /= 2) {
        passes += 2;
    }
    return passes;
}

static void describe_sample(dispatch *work, const rt_tensor *in, uint32_t lanes) {
    struct row_arguments *made = &work->arguments.row;
    made->width = extent_of(&in[RT_SAMPLE_LOGITS], 1);
    made->seed_stride = stride_of(&in[RT_SAMPLE_SEED], 0);
    made->record_stride = stride_of(&in[RT_SAMPLE_RECORDS], 0);
    made->word_stride = stride_of(&in[RT_SAMPLE_RECORDS], 1);
    made->position_stride = stride_of(&in[RT_SAMPLE_POSITIONS], 0);
    work->kernel = (kernel){"sample", {made->width <= 16 ? 1 : lanes}};
    spread(work, made->rows, work->kernel.constants[0], most_passes(made->width) * made->width);
}

void emit_rows(emitter *to, const rt_step *step) {
    const rt_tensor *in = step->inputs;
    const rt_tensor *out = &step->outputs[0];
    const int64_t count = rt_shape_count(&out->shape);
    const uint32_t lanes = lanes_of(to);
    dispatch work = {.kernel = {step->op == RT_OP_NORM ? "norm" : "softmax", {lanes}}};
    for (uint32_t i = 0; i < OUTPUT; i++) {
        bind_tensor(&work, i, &in[i]);
    }
    bind_tensor(&work, OUTPUT, out);
    struct row_arguments *made = &work.arguments.row;
    *made = (struct row_arguments){.rows = extent_of(out, 0),
                                   .width = (uint32_t)(count / out->shape.extent[0]),
                                   .stride = stride_of(in, 0)};
    spread(&work, made->rows, lanes, 3 * (int64_t)made->width);
    if (step->op == RT_OP_NORM) {
        made->has_gain = is_present(&in[1]);
        made->has_bias = is_present(&in[2]);
        made->centred = step->attributes.norm.centred;
        made->epsilon = step->attributes.norm.epsilon;
    } else if (step->op == RT_OP_GLU) {
        work.kernel = (kernel){.name = "glu"};
        made->activation = step->attributes.glu;
        spread(&work, count, 1, 1);
    } else if (step->op == RT_OP_ROPE) {
        work.kernel = (kernel){.name = "rope"};
        made->size = extent_of(out, 2);
        made->position_stride = stride_of(&in[1], 0);
        made->table_rows = extent_of(&in[2], 0);
        made->table_stride = stride_of(&in[2], 0);
        spread(&work, count / 2, 1, 2);
    } else if (step->op == RT_OP_SAMPLE) {
        describe_sample(&work, in, lanes);
    }
    emit(to, &work);
}
