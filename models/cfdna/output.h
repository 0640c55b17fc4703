/* What generate writes: the reads or their two mates, the table of the truth and the report. */
#ifndef RT_OUTPUT_H
#define RT_OUTPUT_H

#include "sequencer.h"

typedef enum read_format { FORMAT_FASTQ, FORMAT_FASTA, FORMAT_TSV } read_format;

#define TRUTH_HEADER "id\torigin\tlength\ttarget_length\tgc\ttarget_gc\tff\tsequence\n"

void format_truth(const record *finished, buffer *text);

/* `second` takes the second mate of a pair. If it is NULL, that follows the first. */
void format_reads(const sequencer *machine, uint64_t seed, read_format format,
                  const record *finished, buffer *first, buffer *second);

extern const rt_option option_format, option_output2, option_interleaved, option_truth,
    option_report;

enum { NO_FILE = -1 };

typedef struct destinations {
    driver_file files[DRIVER_MOST_FILES];
    int32_t count;
    read_format format;
    int32_t second_mate, truth, report; /* places in `files`, or NO_FILE */
    char *made_names[MOST_MATES];
} destinations;

/* Free it even if this fails. */
rt_status destinations_choose(const rt_job *job, bool is_paired, destinations *to, rt_error *error);
void destinations_free(destinations *to);

#endif
