/* Scored calls as text: the VCF with INFO values added, or TSV with a line for each ALT. */
#ifndef RT_COMMON_ANNOTATE_H
#define RT_COMMON_ANNOTATE_H

#include "variants/calls.h"

extern const rt_option annotate_format;

typedef struct annotation {
    bool as_vcf;
    const char *method; /* a word */
} annotation;

/* Chooses the format by the job's options, and adds the header. `meaning` describes the score. */
rt_status annotate_start(annotation *how, const calls *all, const rt_job *job, const char *task,
                         const char *meaning, buffer *header, rt_error *error);

void annotate_call(const annotation *how, const call *scored, buffer *text);

#endif
