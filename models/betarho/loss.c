#include "loss.h"

#include "layers/shapes.h"
#include "structures/similarity.h"

#include <stddef.h>

const char *const loss_figures[] = {"loss", "fape", "lddt", NULL};

/* A residue of the input. One with no frame has the identity, and a weight of 0. */
typedef struct truth_row {
    true_frame frame;
    float is_known;
    float frame_weight; /* of each pair that its frame sees */
    float residue_weight;
} truth_row;

void loss_add_truth(buffer *input, const example *from, int32_t first, int32_t count,
                    int64_t length, double share) {
    double known = 0;
    double framed = 0;
    double centre[3] = {0};
    for (int32_t i = first; i < first + count; i++) {
        const true_frame *frame = example_frame(from, i);
        known += point_is_known(frame->origin);
        framed += point_is_known(frame->along);
        for (int32_t axis = 0; point_is_known(frame->origin) && axis < 3; axis++) {
            centre[axis] += frame->origin.at[axis];
        }
    }
    for (int64_t i = 0; i < length; i++) {
        const true_frame *frame = i < count ? example_frame(from, first + i) : NULL;
        truth_row row = {.frame = {.along = {{1, 0, 0}}, .across = {{0, 1, 0}}}};
        if (frame != NULL && point_is_known(frame->along)) {
            row.frame = *frame;
            row.frame_weight = (float)(share / (known * framed));
        }
        for (int32_t axis = 0; frame != NULL && point_is_known(frame->origin) && axis < 3; axis++) {
            row.frame.origin.at[axis] = (float)(frame->origin.at[axis] - centre[axis] / known);
            row.is_known = 1;
            row.residue_weight = (float)(share / known);
        }
        buffer_add(input, &row, sizeof row);
    }
}

typedef struct truth {
    rt_graph *graph;
    int64_t chains, length;
    rt_value rows;
    rt_value seen; /* [chains, length, 3, length] */
} truth;

#define COLUMNS(of, member, count)                                                                 \
    rt_slice((of)->graph, (of)->rows, 1, offsetof(truth_row, member) / sizeof(float), count)

/* These two broadcast over [chains, length, 1, length]. */

static rt_value down(const truth *of, rt_value x) {
    return rt_reshape(of->graph, x, RT_SHAPE(of->chains, of->length, 1, 1));
}

static rt_value across(const truth *of, rt_value x) {
    return rt_reshape(of->graph, x, RT_SHAPE(of->chains, 1, 1, of->length));
}

static truth read_truth(rt_graph *graph, const rt_shape *sizes) {
    truth known = {graph, sizes->extent[0], .length = sizes->extent[1]};
    const int64_t residues = known.chains * known.length;
    known.rows =
        rt_graph_input(graph, RT_F32, RT_SHAPE(residues, sizeof(truth_row) / sizeof(float)));
    const rt_value along = COLUMNS(&known, frame.along, 3);
    frames placed;
    placed.rotation =
        rt_transpose(graph, frames_axes(graph, along, COLUMNS(&known, frame.across, 3)), 1, 2);
    placed.origin = rt_reshape(graph, COLUMNS(&known, frame.origin, 3), RT_SHAPE(residues, 3, 1));
    known.seen = frames_view_origins(graph, placed, known.chains);
    return known;
}

/* In units of 10 Å */
static rt_value frame_error(const truth *of, rt_value seen, loss_settings settings) {
    rt_graph *graph = of->graph;
    const rt_value errors = layer_length(graph, rt_subtract(graph, seen, of->seen), 2, 1e-4F);
    const rt_value near = layer_scale(graph, rt_min(graph, errors, rt_float(graph, settings.clamp)),
                                      1 - settings.far_weight);
    rt_value x = rt_add(graph, near, layer_scale(graph, errors, settings.far_weight));
    x = rt_reduce(graph, RT_BINARY_ADD,
                  rt_multiply(graph, x, across(of, COLUMNS(of, is_known, 1))));
    return layer_scale(
        graph, layer_total(graph, rt_multiply(graph, x, down(of, COLUMNS(of, frame_weight, 1)))),
        0.1);
}

static rt_value is_less(rt_graph *graph, rt_value a, rt_value b) {
    return rt_cast(graph, rt_less(graph, a, b), RT_F32);
}

/* Each residue's lDDT and its weight, which is 0 if it has no neighbour */
static rt_value residue_lddt(const truth *of, rt_value seen, rt_value *weights) {
    static const float tolerances[] = LDDT_TOLERANCES;
    enum { COUNT = sizeof tolerances / sizeof *tolerances };
    rt_graph *graph = of->graph;
    const rt_value apart = layer_length(graph, of->seen, 2, 0);
    const rt_value gaps =
        rt_unary(graph, RT_UNARY_ABS,
                 rt_subtract(graph, layer_length(graph, rt_detach(graph, seen), 2, 0), apart));
    const rt_value places = rt_range(graph, of->length);
    rt_value near = rt_multiply(graph, is_less(graph, apart, rt_float(graph, LDDT_RADIUS)),
                                across(of, COLUMNS(of, is_known, 1)));
    near = rt_select(graph,
                     rt_equal(graph, rt_reshape(graph, places, RT_SHAPE(of->length, 1, 1)), places),
                     rt_float(graph, 0), near);
    rt_value kept = rt_float(graph, 0);
    for (size_t i = 0; i < COUNT; i++) {
        kept = rt_add(graph, kept, is_less(graph, gaps, rt_float(graph, tolerances[i])));
    }
    const rt_value neighbours = rt_reduce(graph, RT_BINARY_ADD, near);
    *weights = rt_multiply(graph, rt_min(graph, neighbours, rt_float(graph, 1)),
                           down(of, COLUMNS(of, residue_weight, 1)));
    kept = rt_reduce(graph, RT_BINARY_ADD, rt_multiply(graph, kept, near));
    return rt_divide(graph, kept,
                     layer_scale(graph, rt_max(graph, neighbours, rt_float(graph, 1)), COUNT));
}

void build_loss(rt_graph *graph, const rt_network *network, const rt_shape *sizes,
                const folded *structure, loss_settings settings, rt_value *figures) {
    const truth right = read_truth(graph, sizes);
    rt_value sum = rt_float(graph, 0);
    rt_value seen = RT_NONE;
    for (int64_t iteration = 0; iteration < network->sizes.iterations; iteration++) {
        seen = frames_view_origins(graph, structure->placed[iteration], right.chains);
        figures[1] = frame_error(&right, seen, settings);
        sum = rt_add(graph, sum, figures[1]);
    }
    rt_value weights;
    const rt_value lddt = residue_lddt(&right, seen, &weights);
    figures[2] = layer_total(graph, rt_multiply(graph, lddt, weights));
    const rt_value logits = down(&right, build_confidence(graph, network, structure));
    const rt_value cross_entropy =
        rt_subtract(graph, layer_softplus(graph, logits), rt_multiply(graph, lddt, logits));
    const rt_value confidence_loss =
        layer_scale(graph, layer_total(graph, rt_multiply(graph, cross_entropy, weights)),
                    settings.confidence_weight);
    figures[0] = rt_add(graph, layer_scale(graph, sum, 1 / (double)network->sizes.iterations),
                        confidence_loss);
}
