/* RNA sequences, from FASTA or from a table with a column `sequence`. Either may give their pairs
 * in dot-bracket form: FASTA on the line below, as RNAfold prints it. Records in memory have the
 * field "sequence", and may have "id" and "dot_bracket". */
#ifndef RT_BETARHO_SEQUENCES_H
#define RT_BETARHO_SEQUENCES_H

#include "formats/sequence_reader.h"
#include "formats/table.h"

/* Start it as zeros. */
typedef struct rna {
    buffer id, letters; /* with terminators. The letters are A, C, G, U and N. */
    buffer partners;    /* an int32_t for each residue, or −1; empty if the pairs are not given */
    int32_t length;
    uint64_t line; /* in its source */
} rna;

void rna_free(rna *given);

/* Sets the partners from dot-bracket text, which may end in an energy. It gives the fault, or NULL.
 */
const char *rna_take_pairs(rna *to, const char *text, size_t size);
bool is_dot_bracket(const char *text);

/* It must stay at one address. */
typedef struct sequences {
    sequence_reader reader;
    table *rows; /* NULL unless it is a table in a file */
    int32_t id_column, pairs_column;
    rna *next;         /* that is being read */
    const char *fault; /* of a table's row; or NULL */
} sequences;

/* The reader takes a copy of `skipped`. Close it whatever happens. */
rt_status sequences_open(sequences *file, record_source from, id_rule rule, skips skipped,
                         rt_error *error);
rt_status sequences_rewind(sequences *file, rt_error *error);
void sequences_close(sequences *file);

/* Reads a table through, to find any place where the two sets of rules differ. */
rt_status sequences_compare_rules(const sequences *file, rt_error *error);

/* The next that is usable. After the last, the length is 0. */
rt_status sequences_read(sequences *file, rna *next, rt_error *error);

#endif
