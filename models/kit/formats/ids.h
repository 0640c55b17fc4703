/* Gives each record a unique id. */
#ifndef RT_KIT_IDS_H
#define RT_KIT_IDS_H

#include "formats/buffer.h"
#include "formats/fasta.h"
#include "rt/config.h"

/* Its words are in the order of id_rule. */
extern const rt_option ids_option;
typedef enum id_rule { ID_WORD, ID_ACCESSION, ID_HEADER } id_rule;

/* Start it as zeros. Past 16 MB, what it remembers goes to a temporary file. */
typedef struct ids {
    struct id_slot *slots;
    size_t count, capacity;
    uint64_t repeats;
    bool has_looked_ahead;
} ids;

/* Puts the record's id, as it stands, in `id` with a terminator. One with no header is named by its
 * line. */
void ids_find(id_rule rule, const fasta_record *record, buffer *id);

/* If `id` has been claimed before, this adds a suffix: one that clashes with no id in the file. A
 * pipe or memory is not searched ahead, so there a later record may be renamed too. The observer,
 * which may be NULL, hears of the first few, and from ids_report of how many there were. */
rt_status ids_claim(ids *seen, buffer *id, uint64_t line, record_source from,
                    const rt_observer *observer, rt_error *error);
void ids_report(const ids *seen, const char *source, const rt_observer *observer);
void ids_free(ids *seen);

#endif
