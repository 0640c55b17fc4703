/* Writes reads as FASTQ, FASTA or a table of their truth. */
#ifndef RT_CFDNA_READS_H
#define RT_CFDNA_READS_H

#include "decoder.h"

typedef enum read_format { FORMAT_FASTQ, FORMAT_FASTA, FORMAT_TSV } read_format;

/* By the name's ending, or else FASTQ. False if the ending is one of another format. `path` may be
 * NULL. */
bool format_for(const char *path, read_format *format);

/* NULL if the format has none. */
const char *format_header(read_format format);

void format_read(read_format format, int32_t quality, const record *finished, buffer *text);

#endif
