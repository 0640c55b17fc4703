/* What generate gives: the reads or their two mates, the table of the truth and the report. */
#ifndef RT_CFDNA_OUTPUT_H
#define RT_CFDNA_OUTPUT_H

#include "sequencer.h"

extern const rt_option option_format, option_output2, option_interleaved, option_truth,
    option_report;

enum { NO_FILE = -1, TRUTH_FIELDS = 8, MOST_FIELDS = TRUTH_FIELDS + 2 * MOST_MATES + 1 };

/* It must stay at one address. */
typedef struct destinations {
    driver_file files[DRIVER_MOST_FILES];
    int32_t count;
    int32_t second_mate, truth, report; /* places in `files`, or NO_FILE */
    char *derived_names[MOST_MATES];
    bool is_table; /* the first output has the truth's fields, and is no FASTQ or FASTA */
    int32_t mates; /* that are sequenced for it; 0 for none */
    bool has_scores;
    result_field fields[MOST_FIELDS + 1]; /* of such a table */
    buffer scratch;
} destinations;

/* Free it even if this fails. */
rt_status destinations_choose(const rt_job *job, destinations *to, rt_error *error);
void destinations_free(destinations *to);

/* Adds the field "tokens" to a table: the ids that were drawn, with commas between them. */
void destinations_add_tokens(destinations *to);

/* Adds a fragment to each output but the report. */
void destinations_emit(destinations *to, const sequencer *machine, uint64_t seed,
                       const record *finished, result_sink *out);

#endif
