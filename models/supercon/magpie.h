/* The encoder's numbers for a material: the 145 Magpie features of its formula, and its Tc. */
#ifndef RT_SUPERCON_MAGPIE_H
#define RT_SUPERCON_MAGPIE_H

#include "formula.h"
#include "rt/status.h"

#include <jansson.h>

enum { FEATURE_COUNT = 145, FEATURE_TC = FEATURE_COUNT, INPUT_COUNT };

typedef struct material {
    formula formula;
    double tc; /* in kelvin */
} material;

/* One that needs a property that is not known is NaN. */
void features_of(const material *given, double features[INPUT_COUNT]);

typedef struct statistics {
    double means[INPUT_COUNT], deviations[INPUT_COUNT];
} statistics;

#define STATISTICS_FILE "norm_stats.json"

void statistics_of(const material *materials, size_t count, statistics *stats);

/* In the original's form. NULL if memory ran out. */
json_t *statistics_pack(const statistics *given);
rt_status statistics_read(const char *path, statistics *stats, rt_error *error);

/* NaN counts as the mean. */
void features_normalised(const material *given, const statistics *by, float inputs[INPUT_COUNT]);

#endif
