/* The report's plots, each with its heading and caption. */
#ifndef RT_CFDNA_PANELS_H
#define RT_CFDNA_PANELS_H

#include "tally.h"

void panels_write(const tally *totals, const summary *figures, buffer *text);

#endif
