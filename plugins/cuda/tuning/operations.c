/* The lists of candidates, and which steps may be joined. */
#include "tuning/operations.h"

#include "common/layouts.h"

#include <inttypes.h>
#include <stdarg.h>

/* Joins */

static bool overlap(const rt_tensor *a, const rt_tensor *b) {
    return a->buffer == b->buffer && a->offset < b->offset + b->bytes &&
           b->offset < a->offset + a->bytes;
}

static bool any_overlaps(const rt_tensor *tensors, int32_t count, const rt_tensor *other) {
    bool does = false;
    for (int32_t i = 0; i < count; i++) {
        does = does || overlap(&tensors[i], other);
    }
    return does;
}

static bool is_same(const rt_tensor *read, const rt_tensor *written) {
    return data_of(read) == data_of(written) && rt_shape_equal(&read->shape, &written->shape) &&
           rt_tensor_is_dense(read);
}

/* Whether step `reader` takes the whole of `value` as its first input, and no other of it. */
static bool is_input_of(const rt_tensor *value, const rt_step *reader) {
    return is_same(&reader->inputs[0], value) &&
           !any_overlaps(reader->inputs + 1, RT_MAX_INPUTS - 1, value);
}

/* Whether nothing needs a step's result after step `last`. Memory that is written again held no
 * output of the program's, and nor does what the core has narrowed. */
static bool dies_at(const rt_step *const *steps, size_t left, size_t writer, size_t last) {
    const rt_tensor *value = &steps[writer]->outputs[0];
    for (size_t at = last + 1; at < left; at++) {
        if (any_overlaps(steps[at]->inputs, RT_MAX_INPUTS, value)) {
            return false;
        }
        if (any_overlaps(steps[at]->outputs, RT_MAX_OUTPUTS, value) ||
            overlap(&steps[at]->workspace, value)) {
            return true;
        }
    }
    return value->dtype == RT_BF16;
}

static bool is_sum(const rt_step *step) {
    const rt_tensor *out = &step->outputs[0];
    return step->attributes.binary == RT_BINARY_ADD && out->dtype == RT_F32 &&
           out->shape.rank == 2 && is_rows(&step->inputs[0]) && is_rows(&step->inputs[1]);
}

static bool fits_sum_norm(const rt_step *const *steps, size_t left) {
    (void)left;
    return is_sum(steps[0]) && is_input_of(&steps[0]->outputs[0], steps[1]);
}

/* The core keeps only neighbours' memory apart, so the sum may lie over the first gather's index.
 */
static bool fits_embedding(const rt_step *const *steps, size_t left) {
    const rt_step *sum = steps[2];
    const rt_tensor *first = &steps[0]->outputs[0];
    const rt_tensor *second = &steps[1]->outputs[0];
    const int32_t place = is_same(&sum->inputs[0], first) ? 0 : 1;
    return is_sum(sum) && is_same(&sum->inputs[place], first) &&
           is_same(&sum->inputs[1 - place], second) && !any_overlaps(steps[1]->inputs, 2, first) &&
           !any_overlaps(steps[0]->inputs, 2, &sum->outputs[0]) && dies_at(steps, left, 0, 2) &&
           dies_at(steps, left, 1, 2);
}

static bool fits_norm_product(const rt_step *const *steps, size_t left) {
    return steps[1]->inputs[RT_LINEAR_WEIGHT].dtype == RT_R8 &&
           is_input_of(&steps[0]->outputs[0], steps[1]) && dies_at(steps, left, 0, 1);
}

static bool fits_normed_products(const rt_step *const *steps, size_t left) {
    const rt_step *norm = steps[1];
    return steps[0]->inputs[RT_LINEAR_WEIGHT].dtype == RT_BF16 &&
           !steps[0]->attributes.linear.gated && steps[0]->outputs[0].dtype == RT_F32 &&
           is_input_of(&steps[0]->outputs[0], norm) && !norm->attributes.norm.centred &&
           norm->inputs[2].layout == RT_LAYOUT_ABSENT && norm->outputs[0].dtype == RT_BF16 &&
           steps[2]->inputs[RT_LINEAR_WEIGHT].dtype == RT_BF16 &&
           is_input_of(&norm->outputs[0], steps[2]) && dies_at(steps, left, 1, 2);
}

static bool emit_apart(emitter *to, const span *what, int32_t variant) {
    (void)variant;
    bool suits = true;
    for (size_t i = 0; i < what->count; i++) {
        if (i > 0) {
            emit_mark(to, i - 1);
        }
        suits = emit_candidate(to, what->alone[i], &(span){what->steps + i, 1, NULL}) && suits;
    }
    return suits;
}

/* The lists */

/* clang-format off */
#define KERNEL(name, emit, variant) {name, emit, variant, {NULL}}
#define FUSED_CANDIDATE(name, ...) KERNEL("cutlass." #name, emit_linear, FUSED + TILE_##name),
#define TILE_NUMBER(name, ...) TILE_##name,
enum { FUSED_TILES(TILE_NUMBER) };

#define BLAS_CANDIDATE(rank) KERNEL("cublaslt." #rank, emit_linear, rank)
#define PAIR_CANDIDATE(first, second) \
    {"cutlass." #first "+" #second, emit_normed_products, FUSED_PAIR(TILE_##first, TILE_##second), \
     {"cutlass." #first, "cutlass." #second}}
#define ALONE(name, op, emit, ...) \
    {name, 1, {op}, 0, NULL, (const candidate[]){__VA_ARGS__, KERNEL("plain", emit, PLAIN)}}
#define JOINED(...) (const candidate[]){__VA_ARGS__, KERNEL("apart", emit_apart, APART)}

static const operation operations[] = {
    ALONE("linear", RT_OP_LINEAR, emit_linear,
          FUSED_TILES(FUSED_CANDIDATE)
          BLAS_CANDIDATE(0), BLAS_CANDIDATE(1), BLAS_CANDIDATE(2), BLAS_CANDIDATE(3),
          BLAS_CANDIDATE(4), BLAS_CANDIDATE(5), BLAS_CANDIDATE(6), BLAS_CANDIDATE(7)),
    ALONE("norm", RT_OP_NORM, emit_norm,
          KERNEL("norm.warp", emit_norm, BY_WARP), KERNEL("norm.block", emit_norm, BY_BLOCK)),
    ALONE("rope", RT_OP_ROPE, emit_rope, KERNEL("rope", emit_rope, 0)),
    ALONE("glu", RT_OP_GLU, emit_glu, KERNEL("glu", emit_glu, 0)),
    ALONE("attention", RT_OP_ATTENTION, emit_attention, KERNEL("flash", emit_attention, ON_TENSOR_CORES)),
    ALONE("cached_attention", RT_OP_CACHED_ATTENTION, emit_cached_attention,
          KERNEL("decode.mma", emit_cached_attention, ON_TENSOR_CORES),
          KERNEL("decode.scalar", emit_cached_attention, IN_F32)),

    {"embedding", 3, {RT_OP_GATHER, RT_OP_GATHER, RT_OP_BINARY}, 0x3, fits_embedding,
     JOINED(KERNEL("embed", emit_embedding, 0))},
    {"sum+norm", 2, {RT_OP_BINARY, RT_OP_NORM}, 0, fits_sum_norm,
     JOINED(KERNEL("norm.warp", emit_sum_norm, BY_WARP), KERNEL("norm.block", emit_sum_norm, BY_BLOCK))},
    {"norm+linear", 2, {RT_OP_NORM, RT_OP_LINEAR}, 0x1, fits_norm_product,
     JOINED(KERNEL("norm.quantise", emit_norm_product, 0))},
    {"linear+norm+linear", 3, {RT_OP_LINEAR, RT_OP_NORM, RT_OP_LINEAR}, 0x2, fits_normed_products,
     JOINED(PAIR_CANDIDATE(64x256, 64x256), PAIR_CANDIDATE(128x256, 64x256),
            PAIR_CANDIDATE(128x256, 128x256), PAIR_CANDIDATE(64x64, 64x64))},
};
/* clang-format on */

static const operation *const operations_end =
    operations + sizeof operations / sizeof operations[0];

const operation *operation_of(const rt_step *step) {
    for (const operation *op = operations; op < operations_end; op++) {
        if (op->count == 1 && op->ops[0] == step->op) {
            return op;
        }
    }
    return NULL;
}

const operation *join_at(const rt_step *const *steps, size_t left) {
    for (const operation *op = operations; op < operations_end; op++) {
        bool fits = op->count > 1 && op->count <= left;
        for (size_t i = 0; fits && i < op->count; i++) {
            fits = steps[i]->op == op->ops[i];
        }
        if (fits && op->fits(steps, left)) {
            return op;
        }
    }
    return NULL;
}

/* Names */

/* Moves to the list's next entry, and gives its length, or 0 at the end. */
static size_t next_entry(const char **list) {
    *list += strspn(*list, ", ");
    return strcspn(*list, ", ");
}

bool is_listed(const char *list, const char *name) {
    for (size_t length; (length = next_entry(&list)) > 0; list += length) {
        if (strncmp(list, name, length) == 0) {
            return true;
        }
    }
    return false;
}

rt_status cuda_check_names(const char *list, const char *origin, rt_error *error) {
    for (size_t length; (length = next_entry(&list)) > 0; list += length) {
        bool is_known = false;
        for (const operation *op = operations; op < operations_end; op++) {
            for (const candidate *each = op->candidates; each->variant >= 0; each++) {
                is_known = is_known || strncmp(list, each->name, length) == 0;
            }
        }
        if (!is_known) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s: no kernel's name starts with '%.*s'", origin,
                           (int)length, list);
        }
    }
    return RT_OK;
}

/* Keys */

bool has_batch_axis(const rt_step *step, int32_t input) {
    switch (step->op) {
    case RT_OP_LINEAR:
        return input == RT_LINEAR_X || input == RT_LINEAR_RESIDUAL;
    case RT_OP_NORM:
        return input == 0;
    case RT_OP_GATHER:
        return input == 1;
    case RT_OP_ATTENTION:
        return input <= RT_ATTENTION_KEY_OFFSETS;
    case RT_OP_CACHED_ATTENTION:
        return input != RT_CACHED_TABLE;
    default:
        return input <= 1;
    }
}

RT_PRINTF(2, 3) static void append(char *key, const char *format, ...) {
    const size_t length = strlen(key);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(key + length, CHOICE_KEY_SIZE - length, format, arguments);
    va_end(arguments);
}

/* Such as bf16[4096,768]. A star marks rows that are not aligned. */
static void append_tensor(char *key, const rt_tensor *tensor, bool is_batched) {
    static const char *const types[] = {"f32", "bf16", "i32", "q8", "q4", "r8"};
    append(key, " %s", types[tensor->dtype]);
    for (int32_t axis = 0; axis < tensor->shape.rank; axis++) {
        const int64_t extent = tensor->shape.extent[axis];
        append(key, "%c%" PRId64, axis == 0 ? '[' : ',',
               axis == 0 && is_batched ? gpu_bucket(NULL, extent) : extent);
    }
    const bool is_floats =
        tensor->layout == RT_LAYOUT_STRIDED && tensor->dtype != RT_I32 && tensor->shape.rank > 1;
    append(key, "]%s", is_floats && !is_aligned(matrix_of(tensor), 8) ? "*" : "");
}

static void append_attributes(char *key, const rt_step *step) {
    static const char *const activations[] = {"", " relu", " silu", " gelu"};
    const rt_attributes *of = &step->attributes;
    if (step->op == RT_OP_LINEAR) {
        append(key, "%s%s%s", activations[of->linear.activation], of->linear.gated ? " gated" : "",
               of->linear.scale != 1 ? " scaled" : "");
    } else if (step->op == RT_OP_GLU) {
        append(key, "%s", activations[of->glu]);
    } else if (step->op == RT_OP_NORM) {
        append(key, "%s", of->norm.centred ? " centred" : "");
    } else if (step->op == RT_OP_ATTENTION || step->op == RT_OP_CACHED_ATTENTION) {
        append(key, " in %s%s", of->attention.precision == RT_PRECISION_F32 ? "f32" : "bf16",
               of->attention.causal ? " causal" : "");
    }
    if (step->op == RT_OP_CACHED_ATTENTION) {
        append(key, " run %d", of->attention.longest_run);
    }
}

void write_key(const operation *op, const span *what, char key[CHOICE_KEY_SIZE]) {
    snprintf(key, CHOICE_KEY_SIZE, "%s", op->name);
    for (size_t at = 0; at < op->count; at++) {
        const rt_step *step = what->steps[at];
        append(key, "%s", at > 0 ? ";" : "");
        for (int32_t i = 0; i < RT_MAX_INPUTS; i++) {
            if (step->inputs[i].layout != RT_LAYOUT_ABSENT) {
                append_tensor(key, &step->inputs[i], has_batch_axis(step, i));
            }
        }
        append_attributes(key, step);
        append(key, " to %s", step->outputs[0].dtype == RT_BF16 ? "bf16" : "f32");
    }
}
