/* Checks a FASTA file's index against the file, which htslib does not. */
#ifndef RT_KIT_FAI_H
#define RT_KIT_FAI_H

#include <stdbool.h>

/* Whether each contig has its name, its start, its first line's end and its own end where the index
 * says, and the file has nothing else. So it is false for another file's index, and for lines with
 * blanks between their bases, which htslib indexes and then misreads. `gzi` is used only for BGZF.
 * Each path must start with '/' or "./". */
bool fai_fits(const char *fasta, const char *fai, const char *gzi);

#endif
