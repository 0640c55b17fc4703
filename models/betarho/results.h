/* What `fold` writes. */
#ifndef RT_BETARHO_RESULTS_H
#define RT_BETARHO_RESULTS_H

#include "driver/driver.h"
#include "sequences.h"
#include "structures/chains.h"

typedef struct result {
    rna chain;
    point *points; /* owns the rest */
    float *confidences, *angles;
    bool is_random; /* the weights are */
} result;

/* In the order of the option's words */
extern const rt_option results_option;
typedef enum result_format { FORMAT_FOLDER, FORMAT_CSV, FORMAT_TSV, FORMAT_PDB } result_format;

/* `output` may be NULL. */
result_format results_format(const rt_job *job, const char *output);

driver_file results_file(result_format format);
const char *results_header(result_format format);
void results_write(result_format format, const result *given, buffer *text);

#endif
