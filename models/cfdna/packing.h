/* Shares out a pass's rows among its reads, each of which takes its first few. The rows that are
 * likeliest to be kept come first, whichever read they belong to. */
#ifndef RT_CFDNA_PACKING_H
#define RT_CFDNA_PACKING_H

#include "rt/graph.h"

/* A row's rank is 0 if it must run, rises as it gets less likely to be kept, and is NEVER_RUN if it
 * is of no use. */
enum { NEVER_RUN = 24 };

typedef struct packing {
    rt_value lengths; /* [reads]: the rows that each has */
    rt_value places;  /* [reads × rows]: where each row is in the pass, or −1 */
    rt_value sources; /* [room]: the reverse, with −1 for padding */
} packing;

/* ranks: i32 [reads, rows], which never fall along a read. At most `room` are 0. */
packing pack_rows(rt_graph *graph, rt_value ranks, int64_t room);

#endif
