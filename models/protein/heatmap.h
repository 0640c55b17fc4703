/* An SVG of single substitutions' scores: a column for each residue, and a row for each letter. */
#ifndef RT_PROTEIN_HEATMAP_H
#define RT_PROTEIN_HEATMAP_H

#include "formats/buffer.h"
#include "mutants.h"

typedef struct heatmap {
    const sequence *wild_type;
    int64_t offset;
    float *scores; /* NaN where there is none */
} heatmap;

/* Free `scores` afterwards. */
rt_status heatmap_start(heatmap *map, const sequence *wild_type, int64_t offset, rt_error *error);
void heatmap_add(heatmap *map, substitution site, float score);
void heatmap_draw(const heatmap *map, const char *method, buffer *text);

#endif
