#include "cudnn/attention.h"

#include "cudnn/plan.h"
#include "tuning/operations.h"

#include <stdlib.h>

/* The workspace starts with the tables of ragged_arguments, and the rest is cuDNN's. */
enum {
    MOST_SEQUENCES = 65535,
    TABLE_BYTES = (MOST_SEQUENCES + 1) * sizeof(int64_t),
    OWN_BYTES = (RAGGED_TENSORS + 2) * TABLE_BYTES,
};

/* A captured graph refers to its plan's kernel, so plans last as long as the device is open. */
typedef struct kept_plan {
    struct kept_plan *next;
    plan_shape shape;
    descriptors parts;
    cudnn_descriptor *plan; /* or NULL, if cuDNN has none */
} kept_plan;

/* Opening cuDNN and compiling a plan take most of a second, so a small batch cannot gain. Nor can
 * small heads, which are bound by their exponentials, or a card that has no better instructions
 * than rt's own kernel uses. cuDNN's single attention op has no mask or bias, and writes bf16. */
static bool could_gain(const rt_context *context, const rt_step *step) {
    enum { HOPPER = 9, SMALLEST_HEAD = 64, NUMBERS_A_MULTIPROCESSOR = 1 << 17 };
    const rt_tensor *in = step->inputs;
    const rt_shape *queries = &in[RT_ATTENTION_QUERY].shape;
    return step->op == RT_OP_ATTENTION && context->device.major >= HOPPER &&
           step->attributes.attention.precision == RT_PRECISION_BF16 &&
           step->outputs[0].dtype == RT_BF16 && !step->attributes.attention.causal &&
           in[RT_ATTENTION_RELATIVE].layout == RT_LAYOUT_ABSENT &&
           in[RT_ATTENTION_BIAS].layout == RT_LAYOUT_ABSENT &&
           queries->extent[2] >= SMALLEST_HEAD &&
           rt_shape_count(queries) / NUMBERS_A_MULTIPROCESSOR >= context->device.multiprocessors;
}

/* The version, or 0 if cuDNN is not to be tried on this step. */
static size_t version_for(rt_context *context, const rt_step *step) {
    enum { FIRST_WITH_LENGTHS = 91500 };
    cudnn_state *cudnn = &context->cudnn;
    if (!could_gain(context, step) || context->tuner.is_plain ||
        is_listed(context->tuner.without, "cudnn")) {
        return 0;
    }
    if (!cudnn->was_sought) {
        cudnn->was_sought = true;
        cudnn->version = cudnn_open(&cudnn->library) ? cudnn->library.cudnnGetVersion() : 0;
    }
    return cudnn->version >= FIRST_WITH_LENGTHS ? cudnn->version : 0;
}

void cudnn_extend_key(rt_context *context, const rt_step *step, char key[CHOICE_KEY_SIZE]) {
    const size_t version = context->tuner.tests ? version_for(context, step) : 0;
    if (version > 0) {
        const size_t length = strlen(key);
        snprintf(key + length, CHOICE_KEY_SIZE - length, ", with cuDNN %zu", version);
    }
}

static bool has_handle(rt_context *context) {
    cudnn_state *cudnn = &context->cudnn;
    cudnn_handle *made = NULL;
    if (cudnn->handle == NULL && cudnn->library.cudnnCreate(&made) == CUDNN_STATUS_SUCCESS) {
        if (cudnn->library.cudnnSetStream(made, context->stream) == CUDNN_STATUS_SUCCESS) {
            cudnn->handle = made;
        } else {
            cudnn->library.cudnnDestroy(made);
        }
    }
    return cudnn->handle != NULL;
}

static const kept_plan *plan_for(emitter *to, const attention_arguments *a) {
    cudnn_state *cudnn = &to->context->cudnn;
    const plan_shape shape = {a->sequences,
                              a->size,
                              {[RAGGED_QUERY] = {a->queries, a->heads, a->query.stride},
                               [RAGGED_KEY] = {a->keys, a->groups, a->key.stride},
                               [RAGGED_VALUE] = {a->keys, a->groups, a->value.stride},
                               [RAGGED_OUT] = {a->queries, a->heads, a->out.stride}}};
    for (const kept_plan *each = cudnn->plans; each != NULL; each = each->next) {
        if (memcmp(&each->shape, &shape, sizeof shape) == 0) {
            return each;
        }
    }
    kept_plan *made = malloc(sizeof *made);
    if (made == NULL) {
        to->status = RT_FAIL_MEMORY(to->error);
        return NULL;
    }
    *made = (kept_plan){cudnn->plans, shape, {.library = &cudnn->library}, NULL};
    if (has_handle(to->context)) {
        made->parts.handle = cudnn->handle;
        made->plan = plan_make(&made->parts, &shape, WORKSPACE_BYTES - OWN_BYTES);
    }
    cudnn->plans = made;
    return made;
}

/* cuDNN does not check alignment itself. */
static bool suits(const attention_arguments *a) {
    return a->size % 8 == 0 && a->value_size == a->size && a->scale > 0 && a->keys > 0 &&
           a->sequences > 0 && a->sequences <= MOST_SEQUENCES && is_aligned(a->query, 8) &&
           is_aligned(a->key, 8) && is_aligned(a->value, 8) && is_aligned(a->out, 8);
}

static void *table_at(const rt_context *context, uint64_t index) {
    return address_of(context->workspace, index * TABLE_BYTES);
}

bool emit_cudnn_attention(emitter *to, const rt_step *step, const attention_arguments *arguments) {
    rt_context *context = to->context;
    const bool may_run = to->status == RT_OK && suits(arguments) && version_for(context, step) > 0;
    const kept_plan *kept = may_run ? plan_for(to, arguments) : NULL;
    if (kept == NULL || kept->plan == NULL) {
        return false;
    }
    ragged_arguments batch = {*arguments, .query_lengths = table_at(context, RAGGED_TENSORS),
                              .key_lengths = table_at(context, RAGGED_TENSORS + 1)};
    for (uint64_t i = 0; i < RAGGED_TENSORS; i++) {
        batch.offsets[i] = table_at(context, i);
    }
    const int64_t by_rows = divide_up(arguments->queries, RAGGED_ROWS) * WARP;
    LAUNCH(to, "make_ragged",
           grid_of_threads(by_rows > arguments->sequences ? by_rows : arguments->sequences + 1),
           batch);
    if (to->status == RT_OK && !to->is_dry) {
        const int status = plan_execute(&kept->parts, kept->plan, &batch,
                                        address_of(context->workspace, OWN_BYTES));
        if (status != CUDNN_STATUS_SUCCESS) {
            to->status = RT_FAIL(to->error, RT_ERROR_INTERNAL, "the GPU failed in cuDNN: %s",
                                 context->cudnn.library.cudnnGetErrorString(status));
        }
    }
    return true;
}

void cudnn_close(rt_context *context) {
    cudnn_state *cudnn = &context->cudnn;
    while (cudnn->plans != NULL) {
        kept_plan *first = cudnn->plans;
        cudnn->plans = first->next;
        descriptors_destroy(&first->parts);
        free(first);
    }
    if (cudnn->handle != NULL) {
        cudnn->library.cudnnDestroy(cudnn->handle);
    }
}
