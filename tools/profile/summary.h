/* A stopped profile's rows, summed and sorted into a tree, and the three ways to write it. */
#ifndef RT_PROFILE_SUMMARY_H
#define RT_PROFILE_SUMMARY_H

#include "profile/recorder.h"

#include <jansson.h>

typedef struct figures {
    double calls, seconds, hidden_seconds;
    double flops, bytes[HOME_COUNT];
    double ceiling_seconds; /* the least time at the ceilings; 0 for the host's work */
    double lost_seconds;
} figures;

void figures_add(figures *sum, const figures *part);

typedef enum line_depth { OF_CATEGORY, OF_OP, OF_SHAPE } line_depth;

typedef struct summary_line {
    line_depth depth;
    int32_t category;
    const row_label *label; /* NULL for a category; for an op, that of one of its shapes */
    figures sum;
} summary_line;

/* Every category is there. Each is followed by its ops, and each op by its shapes, the longest
 * first. The host's parts are ops with no shapes. */
typedef struct summary {
    const recorder *profile;
    LIST(summary_line) lines;
    figures total;
    double wall_seconds, waited_seconds;
    bool has_ceilings;
} summary;

/* Free `totals->lines.items` whether or not this succeeds. */
rt_status summary_make(const recorder *profile, summary *totals, rt_error *error);

/* As JSON and a trace have it, such as "matrix_products". */
const char *category_key(int32_t category);

/* Whether a ceiling on arithmetic applies, and so a precision. */
static inline bool category_multiplies(int32_t category) {
    return category == OP_PRODUCT || category == OP_ATTENTION;
}

/* These leave the stream's errors to the caller. */
void write_table(const summary *totals, FILE *stream);
rt_status write_json(const summary *totals, FILE *stream, rt_error *error);
rt_status write_trace(const recorder *profile, FILE *stream, rt_error *error);

/* json.c. Null if no device was opened. */
json_t *device_json(const recorder *profile);

#endif
