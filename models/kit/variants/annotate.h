/* Scored calls as text: the VCF with INFO values added, or TSV or JSON with a line for each ALT. */
#ifndef RT_KIT_ANNOTATE_H
#define RT_KIT_ANNOTATE_H

#include "variants/calls.h"

/* In the order of the option's words */
typedef enum annotation_format { AS_AUTO, AS_VCF, AS_TSV, AS_JSON_LINES } annotation_format;
extern const rt_option annotate_format;

/* Set all but the format. */
typedef struct annotation {
    const char *method; /* a word */
    bool is_surprise, is_calibrated;
    const char *settings; /* the task's, as KEY=VALUE with blanks between */
    const char *digests;  /* of what the model needs besides, as " NAME_sha256=HEX" for each */
    annotation_format format;
} annotation;

/* By the job's options. It is never AS_AUTO. */
annotation_format annotate_format_of(const rt_job *job, const char *task);

static inline const char *annotate_format_name(annotation_format format) {
    return format == AS_VCF ? "vcf" : format == AS_TSV ? "tsv" : "jsonl";
}

/* Sets the format, and adds the header. `meaning` describes the score. */
rt_status annotate_start(annotation *how, const calls *all, const rt_job *job, const char *task,
                         const char *meaning, buffer *header, rt_error *error);

void annotate_call(const annotation *how, const call *scored, buffer *text);

#endif
