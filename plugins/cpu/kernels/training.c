/* The ops of training that take a row at a time. Dropout is bound by its generator's multiplies,
 * the optimiser by memory, and the rest by the cache that holds the rows. */
#include "kernels/functions.h"
#include "kernels/level.h"
#include "kernels/philox.h"

static void activate_row(const cpu_step *step, int64_t row) {
    const int64_t width = step->out.extent[1];
    const float *x = row_of(&step->in[0], row);
    float *out = row_of(&step->out, row);
    for (int64_t i = 0; i < width; i += LANES) {
        store_up_to(out + i, width - i,
                    activate(load_up_to(x + i, width - i, 0), step->attributes.glu));
    }
}

static void activate_gradient_row(const cpu_step *step, int64_t row) {
    const rt_activation activation = step->attributes.linear.activation;
    const int64_t width = step->in[1].extent[1];
    const float *x = row_of(&step->in[0], row);
    const float *gradients = row_of(&step->in[1], row);
    float *out = row_of(&step->out, row);
    for (int64_t i = 0; i < width; i += LANES) {
        const vec gate = load_up_to(x + i, width - i, 0);
        vec gradient = load_up_to(gradients + i, width - i, 0);
        if (step->attributes.linear.gated) {
            store_up_to(out + width + i, width - i, gradient * activate(gate, activation));
            gradient *= load_up_to(x + width + i, width - i, 0);
        }
        store_up_to(out + i, width - i, gradient * slope_at(gate, activation));
    }
}

/* With n the normalised row and h = gradient × gain, it is (h − mean h − n mean(h n)) / rms. */
static void norm_gradient_row(const cpu_step *step, int64_t row) {
    const int64_t width = step->out.extent[1];
    const float *x = row_of(&step->in[0], row);
    const float *gain = step->in[1].data;
    const float *gradients = row_of(&step->in[2], row);
    float *out = row_of(&step->out, row);
    float *for_gain = row_of(&step->further[0], row);
    row_scale norm;
    find_row_scales(&x, 1, width, NORM_SPAN, &step->attributes, &norm);
    vec sums = {0};
    vec products = {0};
    for (int64_t i = 0; i < width; i += LANES) {
        const vec normal = (load_up_to(x + i, width - i, 0) - norm.mean) * norm.factor;
        vec h = load_up_to(gradients + i, width - i, 0);
        store_up_to(for_gain + i, width - i, h * normal);
        h = gain != NULL ? h * load_up_to(gain + i, width - i, 0) : h;
        store_up_to(out + i, width - i, h);
        sums += h;
        products = multiply_add(h, normal, products);
    }
    const float mean = step->attributes.norm.centred ? sum_lanes(sums) / (float)width : 0;
    const float along = sum_lanes(products) / (float)width * norm.factor;
    for (int64_t i = 0; i < width; i += LANES) {
        const vec centred = load_up_to(x + i, width - i, 0) - norm.mean;
        const vec h = load_up_to(out + i, width - i, 0);
        store_up_to(out + i, width - i, (h - mean - centred * along) * norm.factor);
    }
}

/* A trainer rounds its weights at every step. */
static void narrow_row(const cpu_step *step, int64_t row) {
    enum { AHEAD = 2048 };
    const int64_t width = step->out.extent[1];
    const float *x = row_of(&step->in[0], row);
    uint16_t *out = (uint16_t *)step->out.data + row * width;
    int64_t i = 0;
    for (; i + LANES <= width; i += LANES) {
        PREFETCH(x + i, AHEAD, TO_L2);
        const vec_halves halves =
            __builtin_convertvector(round_to_bf16(load(x + i)) >> 16, vec_halves);
        memcpy(out + i, &halves, sizeof halves);
    }
    for (; i < width; i++) {
        out[i] = rt_bf16_round(x[i]);
    }
}

static void dropout_row(const cpu_step *step, int64_t row) {
    const int64_t width = step->out.extent[1];
    const float *restrict x = row_of(&step->in[0], row);
    float *restrict out = row_of(&step->out, row);
    const int32_t id = index_at(&step->in[2], row);
    if (id < 0) {
        memcpy(out, x, (size_t)width * sizeof *x);
        return;
    }
    const uint64_t key = wide_at(&step->in[1], 0);
    const float rate = step->attributes.dropout.rate;
    const float scale = 1 / (1 - rate);
    const uint32_t site = (uint32_t)step->attributes.dropout.site;
    const uint32_t number = (uint32_t)index_at(&step->in[3], 0);
    for (int64_t first = 0; first < width; first += NOISE_RUN) {
        float noise[NOISE_RUN];
        uniform_run(key, (rt_philox_words){{(uint32_t)first, (uint32_t)id, site, number}}, noise);
        for (int64_t i = first; i < smaller(width, first + NOISE_RUN); i += LANES) {
            const vec factor = CHOOSE(load(noise + i - first) < rate, splat(0), splat(scale));
            store_up_to(out + i, width - i, load_up_to(x + i, width - i, 0) * factor);
        }
    }
}

static void accumulate_row(const cpu_step *step, int64_t row) {
    const int64_t width = step->in[0].extent[1];
    float *sums = row_of(&step->in[0], row);
    const float *x = row_of(&step->in[1], row);
    const bool adds = index_at(&step->in[2], 0) != 0;
    vec squares = {0};
    for (int64_t i = 0; i < width; i += LANES) {
        vec sum = load_up_to(x + i, width - i, 0);
        sum = adds ? sum + load_up_to(sums + i, width - i, 0) : sum;
        store_up_to(sums + i, width - i, sum);
        squares = multiply_add(sum, sum, squares);
    }
    *row_of(&step->out, row) = sum_lanes(squares);
}

/* The moments of a weight that gets no gradient would decay into subnormal numbers, which are slow.
 */
INLINE vec unless_tiny(vec x) { return CHOOSE(magnitude(x) < 0x1p-100F, splat(0), x); }

static void adamw_row(const cpu_step *step, int64_t row) {
    const int64_t width = step->out.extent[1];
    float *weights = row_of(&step->in[0], row);
    float *means = row_of(&step->in[1], row);
    float *squares = row_of(&step->in[2], row);
    const float *gradients = row_of(&step->in[3], row);
    float setting[RT_ADAMW_SETTINGS];
    memcpy(setting, step->in[4].data, sizeof setting);
    for (int64_t i = 0; i < width; i += LANES) {
        const int64_t left = width - i;
        const vec weight = load_up_to(weights + i, left, 0);
        const vec g = load_up_to(gradients + i, left, 0) * setting[RT_ADAMW_SCALE] +
                      weight * setting[RT_ADAMW_PENALTY];
        vec mean = load_up_to(means + i, left, 0);
        vec square = load_up_to(squares + i, left, 0);
        mean = unless_tiny(mean + (g - mean) * setting[RT_ADAMW_MEAN_SHARE]);
        square = unless_tiny(square + (g * g - square) * setting[RT_ADAMW_SQUARE_SHARE]);
        const vec move = mean / (square_root(square) + setting[RT_ADAMW_EPSILON]);
        store_up_to(means + i, left, mean);
        store_up_to(squares + i, left, square);
        store_up_to(weights + i, left,
                    weight * setting[RT_ADAMW_KEEP] - move * setting[RT_ADAMW_RATE]);
    }
}

#define EACH_ROW(op)                                                                               \
    void ON_VECTORS(op)(const cpu_step *step, cpu_worker *worker) {                                \
        const cpu_range share = team_share(worker, step->out.extent[0]);                           \
        for (int64_t row = share.begin; row < share.end; row++) {                                  \
            op##_row(step, row);                                                                   \
        }                                                                                          \
    }

EACH_ROW(activate)
EACH_ROW(activate_gradient)
EACH_ROW(norm_gradient)
EACH_ROW(narrow)
EACH_ROW(dropout)
EACH_ROW(accumulate)
EACH_ROW(adamw)
