#ifndef RT_PROFILE_LABELS_H
#define RT_PROFILE_LABELS_H

#include "profile/recorder.h"

/* Steps share a label if they differ only in their number of rows. */
row_label label_step(const rt_step *step, const op_cost *cost);

#endif
