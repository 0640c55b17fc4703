/* Gives htslib a FASTA file with an index, however the file was saved. */
#ifndef RT_KIT_INDEX_H
#define RT_KIT_INDEX_H

#include "rt/observer.h"

#include <htslib/faidx.h>

/* *was_misread tells whether rt 0.1.0 would have used an index that does not fit the file. */
rt_status index_open(const char *name, const rt_observer *observer, faidx_t **index,
                     bool *was_misread, rt_error *error);

/* Checks an index against its FASTA file, which htslib does not: each contig's name, start, first
 * line end and last line end must be where the index says, and the file must hold nothing else. So
 * it is false for another file's index, and for lines with blanks between their bases, which htslib
 * indexes and then misreads. `gzi` is used only for BGZF. Each path must start with '/' or "./". */
bool fai_fits(const char *path, const char *fai, const char *gzi);

#endif
