/* rt score for variants, as Carbon and GenoLeWM both run it. */
#ifndef RT_CARBON_SCORING_H
#define RT_CARBON_SCORING_H

#include "driver/driver.h"
#include "driver/skips.h"
#include "scorer.h"
#include "variants/annotate.h"

extern const rt_option scoring_window, scoring_cache, scoring_cache_size, scoring_batch_size,
    scoring_progress;
#define SCORING_OPTIONS                                                                            \
    &calls_vcf, &calls_variant, &calls_fasta, &calls_contigs, &calls_left_align, &driver_output,   \
        &annotate_format, &scoring_window, &window_state, &scoring_cache, &scoring_cache_size,     \
        &batch_option, &skips_strict, &calls_window, &calls_window_start, &scoring_batch_size,     \
        &scoring_progress, DRIVER_LONG_JOB

/* Gives scores to alleles, in place of the displacement. */
typedef struct judge {
    rt_status (*score)(void *context, const outcome *outcomes, size_t count, rt_error *error);
    void *context;
    int32_t longest_allele, widest_window;
    bool calibrates;
} judge;

typedef struct scoring {
    const llama *network;
    bool is_likelihood;
    int32_t depth;
    pooling how;            /* --state changes its mode */
    const judge *surprise;  /* or NULL */
    driver_input inputs[2]; /* of the family's own, on which the scores depend */
} scoring;

rt_status scoring_run(const scoring *asked, const rt_job *job, rt_error *error);

/* Whether the job's output is JSON lines, for which GenoLeWM has other defaults. */
bool scoring_writes_json_lines(const rt_job *job);

/* For timing.c */

/* `size` is the window's, or 0 for the option's. Free the scorer whatever happens. */
rt_status scoring_prepare(const scoring *asked, const rt_job *job, int32_t size, scorer *scores,
                          rt_error *error);
rt_status scoring_advance(const scoring *asked, scorer *scores, rt_error *error);

/* timing.c */

/* Whether this is `rt bench score` with no variants of the user's. */
bool timing_is_wanted(const rt_job *job);
rt_status timing_run(const scoring *asked, const rt_job *job, rt_error *error);
void timing_letters(char *letters, size_t count);

#endif
