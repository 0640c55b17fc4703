/* The one protein that `--sequence` gives to `score` and `logits`. */
#ifndef RT_PROTEIN_SEQUENCE_H
#define RT_PROTEIN_SEQUENCE_H

#include "alphabet.h"

typedef struct sequence {
    char *id;
    int32_t *residues;
    int32_t count;
} sequence;

extern const rt_option sequence_option;

/* From a FASTA file, or else from the setting's own letters. Free it whatever happens. */
rt_status sequence_from(const rt_network *network, const rt_job *job, const char *task,
                        sequence *made, rt_error *error);
void sequence_free(sequence *gone);

#endif
