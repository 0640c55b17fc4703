/* The log of a run, as a table and as curves. */
#ifndef RT_KIT_METRICS_H
#define RT_KIT_METRICS_H

#include "training/folder.h"

/* A row of the history is these, then the training figures, and then any of validation. */
enum { METRIC_STEP, METRIC_EPOCH, METRIC_RATE, METRIC_NORM, METRIC_FIGURES };

/* Writes metrics.tsv and curves.svg. `names` has `count` figures. */
rt_status metrics_write(const training_folder *folder, const json_t *history,
                        const char *const *names, int32_t count, rt_error *error);

#endif
