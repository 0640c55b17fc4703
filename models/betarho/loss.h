/* The frame-aligned point error (FAPE) of every iteration, and the confidence's cross-entropy with
 * the last one's lDDT. */
#ifndef RT_BETARHO_LOSS_H
#define RT_BETARHO_LOSS_H

#include "examples.h"
#include "model.h"

typedef struct loss_settings {
    float clamp;      /* in ångströms */
    float far_weight; /* of an error's part beyond the clamp */
    float confidence_weight;
} loss_settings;

extern const char *const loss_figures[];

/* It declares one input, after those of build_structure. */
void build_loss(rt_graph *graph, const rt_network *network, const rt_shape *sizes,
                const folded *structure, loss_settings settings, rt_value *figures);

/* Adds `count` of a chain's residues from `first` on to that input, padded to `length`. `share` is
 * the chain's of its batch. */
void loss_add_truth(buffer *input, const example *from, int32_t first, int32_t count,
                    int64_t length, double share);

#endif
