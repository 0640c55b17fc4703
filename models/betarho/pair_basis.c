/* A shortcut for folding. The adapter widens a pair's Z numbers to PAIR_WIDTH, so once centred they
 * all lie in a space of Z + 1 dimensions. With Q an orthonormal basis of that and w a pair's place
 * in it, the norm gives gain ⊙ Q w / rms + shift. Point attention is linear in that, so Q, the gain
 * and the shift go into its weights, and only w / rms is kept for each pair. */
#include "model.h"

#include <math.h>

enum { MOST = PAIR_WIDTH, WIDTH_STEP = 16 };

typedef struct basis {
    int64_t inputs, width;
    double vectors[MOST][PAIR_WIDTH];      /* rows of Qᵀ; zeros past the space's dimension */
    float weight[MOST * MOST], bias[MOST]; /* of the new adapter */
    float gain[PAIR_WIDTH], shift[PAIR_WIDTH];
} basis;

static rt_status read_pair(const rt_network *network, const char *name, rt_shape shape,
                           float *weight, float *bias, rt_error *error) {
    char whole[WEIGHT_NAME_SIZE];
    snprintf(whole, sizeof whole, "ipa_module.%s.weight", name);
    RT_TRY(rt_checkpoint_read(network->weights->checkpoint, whole, shape, weight, error));
    snprintf(whole, sizeof whole, "ipa_module.%s.bias", name);
    return rt_checkpoint_read(network->weights->checkpoint, whole, RT_SHAPE(shape.extent[0]), bias,
                              error);
}

static double dot(const double *a, const double *b) {
    double sum = 0;
    for (int32_t i = 0; i < PAIR_WIDTH; i++) {
        sum += a[i] * b[i];
    }
    return sum;
}

/* One step of Gram-Schmidt, on a column of the adapter. `place` gets its coordinates.
 */
static void add_vector(basis *space, int64_t index, const float *column, int64_t stride,
                       float *place, int64_t place_stride) {
    double *vector = space->vectors[index];
    double mean = 0;
    for (int64_t i = 0; i < PAIR_WIDTH; i++) {
        mean += column[i * stride] / (double)PAIR_WIDTH;
    }
    for (int64_t i = 0; i < PAIR_WIDTH; i++) {
        vector[i] = column[i * stride] - mean;
    }
    const double whole = sqrt(dot(vector, vector));
    for (int64_t k = 0; k < index; k++) {
        const double along = dot(vector, space->vectors[k]);
        place[k * place_stride] = (float)along;
        for (int64_t i = 0; i < PAIR_WIDTH; i++) {
            vector[i] -= along * space->vectors[k][i];
        }
    }
    const double left = sqrt(dot(vector, vector));
    place[index * place_stride] = (float)left;
    for (int64_t i = 0; i < PAIR_WIDTH; i++) {
        vector[i] = left > 1e-8 * whole ? vector[i] / left : 0;
    }
}

static rt_status find_basis(const rt_network *network, basis *space, float *spare,
                            rt_error *error) {
    float bias[PAIR_WIDTH];
    RT_TRY(
        read_pair(network, "layer_norm_z", RT_SHAPE(PAIR_WIDTH), space->gain, space->shift, error));
    RT_TRY(read_pair(network, "pair_adapter", RT_SHAPE(PAIR_WIDTH, space->inputs), spare, bias,
                     error));
    for (int64_t k = 0; k < space->inputs; k++) {
        add_vector(space, k, spare + k, space->inputs, space->weight + k, space->inputs);
    }
    add_vector(space, space->inputs, bias, 1, space->bias, 1);
    return RT_OK;
}

/* Rewrites a layer whose last inputs are `groups` pairs, or mixtures of them whose shares add up
 * to 1. The rows close up as they are rewritten. */
static rt_status fold_into(const rt_network *network, const basis *by, const char *name,
                           rt_shape shape, int64_t groups, float *weight, const kit_layer **layer,
                           rt_error *error) {
    float bias[SINGLE_WIDTH];
    RT_TRY(read_pair(network, name, shape, weight, bias, error));
    const int64_t others = shape.extent[1] - groups * PAIR_WIDTH;
    const double scale = sqrt(PAIR_WIDTH / (double)by->width);
    float *to = weight;
    for (int64_t row = 0; row < shape.extent[0]; row++) {
        const float *from = weight + row * shape.extent[1];
        memmove(to, from, (size_t)others * sizeof *to);
        to += others;
        for (from += others; from < weight + (row + 1) * shape.extent[1]; from += PAIR_WIDTH) {
            double gained[PAIR_WIDTH];
            double shifted = bias[row];
            for (int64_t i = 0; i < PAIR_WIDTH; i++) {
                gained[i] = scale * from[i] * by->gain[i];
                shifted += (double)from[i] * by->shift[i];
            }
            bias[row] = (float)shifted;
            for (int64_t k = 0; k < by->width; k++) {
                *to++ = (float)dot(gained, by->vectors[k]);
            }
        }
    }
    *layer = weights_constant_linear(network->weights, weight, bias, shape.extent[0],
                                     others + groups * by->width, 0);
    return RT_OK;
}

static rt_status narrow(rt_network *network, basis *space, rt_shape output, float *spare,
                        rt_error *error) {
    point_attention *layer = &network->attention;
    RT_TRY(find_basis(network, space, spare, error));
    network->pair_adapter = weights_constant_linear(network->weights, space->weight, space->bias,
                                                    space->width, space->inputs, 0);
    layer->pair_width = space->width;
    RT_TRY(fold_into(network, space, "ipa.linear_b", RT_SHAPE(layer->heads, PAIR_WIDTH), 1, spare,
                     &layer->pair_bias, error));
    return fold_into(network, space, "ipa.linear_out", output, layer->heads, spare, &layer->output,
                     error);
}

rt_status betarho_narrow(rt_network *network, rt_error *error) {
    const dimensions *sizes = &network->sizes;
    const int64_t width = (sizes->pair_width / WIDTH_STEP + 1) * WIDTH_STEP;
    if (width >= PAIR_WIDTH) {
        return RT_OK;
    }
    const rt_shape output = RT_SHAPE(
        SINGLE_WIDTH, sizes->heads * (POINT_HEAD_SIZE + 4 * sizes->value_points + PAIR_WIDTH));
    basis *space = calloc(1, sizeof *space);
    float *spare = malloc((size_t)rt_shape_count(&output) * sizeof *spare);
    rt_status status = space == NULL || spare == NULL ? RT_FAIL_MEMORY(error) : RT_OK;
    if (status == RT_OK) {
        space->inputs = sizes->pair_width;
        space->width = width;
        status = narrow(network, space, output, spare, error);
    }
    free(space);
    free(spare);
    return status;
}
