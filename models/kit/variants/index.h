/* Gives htslib a FASTA file with an index, however the file was saved. */
#ifndef RT_KIT_INDEX_H
#define RT_KIT_INDEX_H

#include "rt/observer.h"

#include <htslib/faidx.h>

/* *was_misread tells whether rt 0.1.0 would have used an index that does not fit the file. */
rt_status index_open(const char *name, const rt_observer *observer, faidx_t **index,
                     bool *was_misread, rt_error *error);

#endif
