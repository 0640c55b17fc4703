/* Judges by their REFs whether a VCF's records belong to the reference: the whole file, and each
 * contig. Against another assembly one SNV in four matches by chance, so a record's own REF does
 * not show that it may be scored. */
#ifndef RT_KIT_ASSEMBLY_H
#define RT_KIT_ASSEMBLY_H

#include "variants/alleles.h"

typedef struct matches {
    uint64_t checked, failed;
} matches;

/* Where a record lies */
typedef struct placement {
    contig in;
    int64_t stated_length; /* by the VCF's header, or 0 */
    int64_t position;
} placement;

typedef struct assembly {
    const char *source; /* for messages */
    const rt_observer *observer;
    struct evidence *contigs; /* by their index */
    /* A mitochondrion may differ where the assembly is right. `disputed` counts the other contigs
     * to which the header gives another length. */
    matches others, mitochondrial, disputed;
    int32_t warnings;
} assembly;

/* It forgets what it has counted. Free it whatever happens. */
rt_status assembly_start(assembly *check, const reference *genome, const char *source,
                         const rt_observer *observer, rt_error *error);
void assembly_free(assembly *check);

/* `found` is check_ref's reason, or any other for a record whose REF was not checked. */
void assembly_count(assembly *check, const placement *where, skip_reason found);

/* Fails if so many REFs do not match that the whole file is of another assembly. */
rt_status assembly_check(const assembly *check, bool is_at_end, rt_error *error);

/* Gives the reason for which no record of this contig may be scored, or SKIP_NONE. `name` is the
 * VCF's. If some of the contig's records have been scored already, a reason is an error. */
rt_status assembly_judge(assembly *check, const placement *where, const char *name,
                         skip_reason *reason, rt_error *error);

#endif
