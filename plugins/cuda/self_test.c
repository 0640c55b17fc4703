/* Runs every tuned kernel beside its plain form on small, ragged inputs, when the device opens. It
 * is there for what no test without a GPU can see: a compiler's fault, or a misread layout. */
#include "samples.h"

#include <math.h>
#include <stdlib.h>

enum { SAMPLE_BYTES = 1 << 20, MOST_RESULTS = 1 << 14 };

typedef struct trial {
    rt_step step;
    float tolerance; /* of the largest difference, as a share of the largest result */
} trial;

/* Makes trial `index` of a part, or returns false after the last. */
typedef bool trial_maker(samples *from, int32_t index, trial *made);

static const float f32_tolerance = 1e-4F;
static const float bf16_tolerance = 2e-2F;

static bool make_rows(samples *from, int32_t index, trial *made) {
    enum { ROWS = 3, WIDTH = 272 };
    rt_step *step = &made->step;
    const rt_dtype dtype = index % 2 == 0 ? RT_F32 : RT_BF16;
    made->tolerance = dtype == RT_F32 ? f32_tolerance : bf16_tolerance;
    if (index < 2) {
        *step = (rt_step){.op = RT_OP_NORM, .attributes.norm = {1e-5F, true}};
        step->inputs[0] = sample_noise(from, RT_F32, RT_SHAPE(ROWS, WIDTH));
        step->inputs[1] = sample_noise(from, RT_F32, RT_SHAPE(WIDTH));
        step->outputs[0] = sample_blank(from, dtype, RT_SHAPE(ROWS, WIDTH));
    } else if (index < 4) {
        *step = (rt_step){.op = RT_OP_GLU, .attributes.glu = RT_ACTIVATION_SILU};
        step->inputs[0] = sample_noise(from, RT_F32, RT_SHAPE(ROWS, WIDTH));
        step->outputs[0] = sample_blank(from, dtype, RT_SHAPE(ROWS, WIDTH / 2));
    } else if (index == 4) {
        *step = (rt_step){.op = RT_OP_ROPE};
        step->inputs[0] = sample_noise(from, RT_F32, RT_SHAPE(ROWS, 2, 24));
        step->inputs[1] = sample_integers(from, (const int32_t[ROWS]){2, 0, 1}, ROWS);
        step->inputs[2] = sample_noise(from, RT_F32, RT_SHAPE(ROWS, 24));
        step->outputs[0] = sample_blank(from, dtype, RT_SHAPE(ROWS, 2, 24));
    }
    return index <= 4;
}

/* In f32 and in bf16 with a bias and a residual, and then with a bf16 output. */
static bool make_products(samples *from, int32_t index, trial *made) {
    enum { ROWS = 5, DEPTH = 32, COLUMNS = 24 };
    rt_step *step = &made->step;
    *step = (rt_step){.op = RT_OP_LINEAR, .attributes.linear.scale = 1};
    const rt_dtype dtype = index == 0 ? RT_F32 : RT_BF16;
    step->inputs[RT_LINEAR_X] = sample_noise(from, dtype, RT_SHAPE(ROWS, DEPTH));
    step->inputs[RT_LINEAR_WEIGHT] = sample_noise(from, dtype, RT_SHAPE(COLUMNS, DEPTH));
    if (index < 2) {
        step->inputs[RT_LINEAR_BIAS] = sample_noise(from, RT_F32, RT_SHAPE(COLUMNS));
        step->inputs[RT_LINEAR_RESIDUAL] = sample_noise(from, RT_F32, RT_SHAPE(ROWS, COLUMNS));
    }
    step->outputs[0] = sample_blank(from, index < 2 ? RT_F32 : RT_BF16, RT_SHAPE(ROWS, COLUMNS));
    made->tolerance = index < 2 ? f32_tolerance : bf16_tolerance;
    return index <= 2;
}

/* Each type, size and number of queries, with the keys split and not. Two new rows follow old keys,
 * and a third is padding. The inputs are short numbers, so both forms round a turned key alike. */
static bool make_decode(samples *from, int32_t index, trial *made) {
    enum { ROWS = 3 };
    const int64_t size = 32 << index / 4 % 3;
    const int32_t capacity = (index + index / 2 + index / 4) % 2 == 0 ? 24 : 64;
    rt_step *step = &made->step;
    *step = (rt_step){.op = RT_OP_CACHED_ATTENTION,
                      .attributes.attention = {.scale = 0.5F, .longest_run = index / 2 % 2}};
    for (int32_t i = RT_CACHED_QUERY; i <= RT_CACHED_VALUE; i++) {
        step->inputs[i] = sample_noise(from, RT_F32, RT_SHAPE(ROWS, 1, size));
    }
    step->inputs[RT_CACHED_SLOTS] = sample_integers(from, (const int32_t[ROWS]){0, 0, -1}, ROWS);
    step->inputs[RT_CACHED_POSITIONS] =
        sample_integers(from, (const int32_t[ROWS]){capacity - 3, capacity - 2, 0}, ROWS);
    step->inputs[RT_CACHED_TABLE] = sample_noise(from, RT_F32, RT_SHAPE(capacity, size));
    step->inputs[RT_CACHED_CACHE] =
        sample_noise(from, index % 2 == 0 ? RT_F32 : RT_BF16, RT_SHAPE(1, capacity, 2, 1, size));
    step->outputs[0] = sample_blank(from, RT_F32, RT_SHAPE(ROWS, 1, size));
    made->tolerance = f32_tolerance;
    return index < 12;
}

/* Each size, plain and then causal with a relative table, over two tiles of keys. */
static bool make_flash(samples *from, int32_t index, trial *made) {
    enum { QUERIES = 18, KEYS = 70 };
    static const int64_t sizes[] = {16, 24, 64, 96, 128};
    const int64_t size = sizes[index / 2 % 5];
    rt_step *step = &made->step;
    *step = (rt_step){.op = RT_OP_ATTENTION,
                      .attributes.attention = {0.5F, index % 2 == 1, RT_PRECISION_BF16, 0}};
    step->inputs[RT_ATTENTION_QUERY] = sample_noise(from, RT_BF16, RT_SHAPE(QUERIES, 1, size));
    step->inputs[RT_ATTENTION_KEY] = sample_noise(from, RT_BF16, RT_SHAPE(KEYS, 1, size));
    step->inputs[RT_ATTENTION_VALUE] = sample_noise(from, RT_BF16, RT_SHAPE(KEYS, 1, size));
    step->inputs[RT_ATTENTION_QUERY_OFFSETS] =
        sample_integers(from, (const int32_t[]){0, QUERIES}, 2);
    step->inputs[RT_ATTENTION_KEY_OFFSETS] = sample_integers(from, (const int32_t[]){0, KEYS}, 2);
    if (index % 2 == 1) {
        step->inputs[RT_ATTENTION_RELATIVE] = sample_noise(from, RT_F32, RT_SHAPE(1, 41));
    }
    step->outputs[0] = sample_blank(from, RT_F32, RT_SHAPE(QUERIES, 1, size));
    made->tolerance = bf16_tolerance;
    return index < 10;
}

/* Runs the step, and adds to `results` its output and any cache, as f32. Each run starts from
 * tensors made anew, so nothing that the other form wrote can pass for this one's. */
static int64_t run_form(samples *from, trial_maker *make, int32_t index, trial *made,
                        float *results) {
    from->used = 0;
    if (!make(from, index, made)) {
        return 0;
    }
    rt_step *step = &made->step;
    from->used = step->outputs[0].offset;
    sample_noise(from, step->outputs[0].dtype, step->outputs[0].shape);
    emit_steps(&from->to, (const rt_step *[]){step}, 1);

    const rt_tensor *written[] = {&step->outputs[0], &step->inputs[RT_CACHED_CACHE]};
    int64_t count = 0;
    for (int32_t i = 0;
         i < (step->op == RT_OP_CACHED_ATTENTION ? 2 : 1) && from->to.status == RT_OK; i++) {
        const int64_t length = rt_shape_count(&written[i]->shape);
        float *wide = results + count;
        from->to.status = cuda_read(from->to.context, from->buffer, written[i]->offset, wide,
                                    written[i]->bytes, from->to.error);
        for (int64_t j = length - 1; j >= 0 && written[i]->dtype == RT_BF16; j--) {
            uint16_t half;
            memcpy(&half, (const char *)wide + 2 * j, sizeof half);
            wide[j] = rt_bf16_widen(half);
        }
        count += length;
    }
    return count;
}

static bool agree(const float *plain, const float *tuned, int64_t count, float tolerance) {
    float largest = 0;
    for (int64_t i = 0; i < count; i++) {
        largest = fmaxf(largest, fabsf(plain[i]));
    }
    bool all = true;
    for (int64_t i = 0; i < count; i++) {
        all = all && fabsf(plain[i] - tuned[i]) <= tolerance * largest;
    }
    return all;
}

/* results: [2, 2 × MOST_RESULTS] */
static bool passes(samples *from, tuned_part part, trial_maker *make, float *results) {
    bool *tuned = &from->to.context->tuned[part];
    float *tuned_results = results + (ptrdiff_t)2 * MOST_RESULTS;
    for (int32_t index = 0;; index++) {
        trial made;
        *tuned = false;
        const int64_t count = run_form(from, make, index, &made, results);
        *tuned = true;
        run_form(from, make, index, &made, tuned_results);
        if (count == 0 || from->to.status != RT_OK) {
            return true;
        }
        if (!agree(results, tuned_results, count, made.tolerance)) {
            return false;
        }
    }
}

rt_status cuda_self_test(rt_context *context, rt_error *error) {
    static const struct {
        const char *name;
        trial_maker *make;
    } parts[TUNED_COUNT] = {[TUNED_ROWS] = {"norm, GLU and RoPE kernels", make_rows},
                            [TUNED_PRODUCTS] = {"cuBLASLt products", make_products},
                            [TUNED_DECODE] = {"decode attention kernels", make_decode},
                            [TUNED_FLASH] = {"flash attention kernels", make_flash}};
    samples from = {.to = {context, error, RT_OK}};
    float *results = malloc(sizeof(float[2][2 * MOST_RESULTS]));
    from.to.status = results != NULL ? cuda_allocate(context, SAMPLE_BYTES, &from.buffer, error)
                                     : RT_FAIL_MEMORY(error);
    for (tuned_part part = 0; part < TUNED_COUNT && from.to.status == RT_OK; part++) {
        context->tuned[part] = passes(&from, part, parts[part].make, results);
        if (!context->tuned[part]) {
            rt_say(context->observer, RT_WARNING,
                   "the %s failed their self-test on %s; using the plain ones, which are slower",
                   parts[part].name, context->device.name);
        } else if (from.to.status == RT_ERROR_INTERNAL) {
            rt_error_set(error, RT_ERROR_INTERNAL,
                         "in the self-test of the %s, %s; --set cuda.kernels=plain leaves them out",
                         parts[part].name, error->message);
        }
    }
    cuda_release(context, from.buffer);
    free(results);
    return from.to.status;
}
