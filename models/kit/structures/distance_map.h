#ifndef RT_KIT_DISTANCE_MAP_H
#define RT_KIT_DISTANCE_MAP_H

#include "structures/chains.h"

/* An SVG of the distance between each two of `count` residues. In a long chain a cell stands for
 * several, and shows the least of their distances. */
void distance_map_draw(buffer *text, const char *id, const point *points, int32_t count);

#endif
