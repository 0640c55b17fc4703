/* Tables of coordinates in the layout of Kaggle's Stanford RNA 3D Folding: a row for each residue,
 * whose ID is its chain's, an underscore and its number. */
#ifndef RT_KIT_LABELS_H
#define RT_KIT_LABELS_H

#include "structures/chains.h"

/* It has resname, and x_1, y_1 and z_1 for the first conformer and so on. A coordinate that is
 * empty, NaN or −1e18 is missing. Rows may come in any order. */
rt_status labels_read(const char *path, chains *set, skips *skipped, rt_error *error);

/* Gives those chains their frame atoms, from the columns c4p_x to c4p_z and n_x to n_z. */
rt_status labels_read_frame_atoms(const char *path, chains *set, skips *skipped, rt_error *error);

/* A submission has five candidates, and here they are the same. */
extern const char labels_header[];
void labels_write(buffer *text, const char *id, const char *letters, const point *points);

#endif
