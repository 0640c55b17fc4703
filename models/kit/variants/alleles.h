/* From a record's alleles to edits of the reference. */
#ifndef RT_KIT_ALLELES_H
#define RT_KIT_ALLELES_H

#include "variants/reference.h"

/* Why an ALT has no score */
typedef enum skip_reason {
    SKIP_NONE,
    SKIP_MALFORMED,
    SKIP_NO_ALT,
    SKIP_OVERLAP,
    SKIP_SYMBOLIC,
    SKIP_AMBIGUOUS,
    SKIP_SAME,
    SKIP_CONTIG,
    SKIP_CONTIG_LENGTH,
    SKIP_OUTSIDE,
    SKIP_MISMATCH,
    SKIP_NOT_ENCODABLE,
    SKIP_COUNT,
} skip_reason;

/* A word for the output, such as "ref_mismatch" */
const char *skip_name(skip_reason reason);

/* In new memory, or NULL. */
char *upper_copy(const char *text);

/* The letters are upper case and in new memory. Neither allele is empty. */
typedef struct edit {
    contig in;
    int64_t start; /* from 0 */
    char *ref, *alt;
} edit;

/* Checks a REF, whose `position` counts from 1. Under an ambiguous letter it may have that letter,
 * N, or the first base that the letter stands for; under N, any ambiguous letter too. */
rt_status check_ref(const reference *genome, const contig *in, int64_t position, const char *ref,
                    skip_reason *reason, rt_error *error);

/* What an ALT's own letters rule out. */
skip_reason check_alt(const char *ref, const char *alt);

/* For alleles that passed both checks. It trims the bases that they share, down to one, and first
 * moves an indel as far left as it goes if `aligns`. Free it whatever happens. */
rt_status edit_make(const reference *genome, const contig *in, int64_t position, const char *ref,
                    const char *alt, bool aligns, edit *change, rt_error *error);
void edit_free(edit *change);

#endif
