/* DNA from a FASTA file or from memory, a record at a time. */
#ifndef RT_CARBON_DNA_H
#define RT_CARBON_DNA_H

#include "formats/sequence_reader.h"

/* Set the reader's source, skips and rule, and leave the rest of it zero. */
typedef struct dna_file {
    sequence_reader reader;
    int64_t longest; /* in bases */
} dna_file;

/* Its strings are new memory, and its letters upper case. */
typedef struct dna {
    char *id, *header, *letters; /* NULL after the last record */
    int32_t length;
    int64_t origin;
} dna;

/* A record that is empty, too long or no DNA is skipped. Free `next` whatever happens. */
rt_status dna_read(dna_file *input, dna *next, rt_error *error);
void dna_free(dna *read);

#endif
