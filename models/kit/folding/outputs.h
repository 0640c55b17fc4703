/* Where predictions go: to a folder, to one file of structures or of residues, or to memory. */
#ifndef RT_KIT_FOLDING_OUTPUTS_H
#define RT_KIT_FOLDING_OUTPUTS_H

#include "folding/prediction.h"

enum { FOLD_MOST_FILES = 8 + FOLD_MOST_DISTOGRAMS, FOLD_MOST_COLUMNS = 9 + FOLD_MOST_EXTRAS };

/* It must stay at one address. */
typedef struct fold_outputs {
    const fold_model *model;
    driver_file file;
    int64_t included; /* a bit for each word of --include */
    fold_wanted wanted;

    /* What `file` points to */
    result_field fields[FOLD_MOST_COLUMNS + 1];
    result_writer writers[5];
    char summary_header[128];
    const char *endings[FOLD_MOST_FILES + 1];         /* of a record's files in a folder */
    prediction_writer *file_writers[FOLD_MOST_FILES]; /* for those that are text, which are first */
    char distogram_endings[FOLD_MOST_DISTOGRAMS][64];
} fold_outputs;

rt_status fold_outputs_choose(fold_outputs *out, const fold_model *model, const rt_job *job,
                              rt_error *error);

/* Tells the user if `count` structures share a file, which few programs can read. */
void fold_outputs_conclude(const fold_outputs *out, uint64_t count, const rt_observer *observer);

/* As driver_task's `emit`. It and the writers take a context that starts with a fold_outputs, and
 * records that are predictions. */
void fold_outputs_emit(void *context, const record *finished, result_sink *sink);

/* memory.c: gives the observer a whole structure as one record. */
void fold_give_whole(const prediction *item, bool has_pdb, bool has_cif, result_sink *sink);

#endif
