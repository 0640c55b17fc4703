/* Tells a sequencer's reads, which are the ends of fragments, from whole fragments. */
#ifndef RT_CFDNA_MATES_H
#define RT_CFDNA_MATES_H

#include "formats/fasta.h"

/* Trimming often takes a few bases from a read's end. */
enum { TRIMMED_LENGTHS = 5 };

/* What a file's records have shown so far. It starts zeroed. */
typedef struct read_ends {
    uint64_t count;
    size_t longest;
    uint64_t shorter_by[TRIMMED_LENGTHS]; /* records of that length, of one less, and so on */
    uint64_t first_mates;                 /* records that are named as one */
    uint64_t mate_line;                   /* of the first record that can only be a second mate */
    uint64_t last_name;                   /* a hash */
} read_ends;

void mates_note(read_ends *seen, const fasta_record *next);

/* Fails if the records are mates, or were cut at the sequencer's last cycle. */
rt_status mates_refuse(const read_ends *seen, const char *source, rt_error *error);

#endif
