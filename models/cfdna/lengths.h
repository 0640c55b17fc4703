/* --length: the distribution that each read's length is drawn from. */
#ifndef RT_CFDNA_LENGTHS_H
#define RT_CFDNA_LENGTHS_H

#include "formats/rule_set.h"
#include "model.h"

typedef enum origin { ORIGIN_NONE, ORIGIN_MATERNAL, ORIGIN_FETAL, ORIGIN_COUNT } origin;

typedef struct lengths {
    bool is_plasma, is_file;
    int64_t shortest, longest;
    int64_t places; /* longest_fragment + 1 */
    /* Cumulative weights by length, `places` for each origin. */
    double *tables;
} lengths;

/* For a histogram file */
typedef struct length_rules {
    bool drops_out_of_range;
    const rt_observer *observer;
    rule_set *reading; /* or NULL */
} length_rules;

/* Free `made` even if this fails. */
rt_status lengths_make(const rt_network *network, rt_setting setting, length_rules rules,
                       lengths *distribution, rt_error *error);
void lengths_free(lengths *distribution);

/* Not for plasma. */
double lengths_mean(const lengths *from);

/* Depends only on the seed and the read's index. A plasma read whose `source` is ORIGIN_NONE is
 * made fetal with the probability `ff`, which may be NaN. */
int64_t lengths_draw(const lengths *from, uint64_t seed, uint64_t index, double ff, origin *source);

#endif
