/* Structures from whatever a user names. */
#ifndef RT_KIT_SOURCES_H
#define RT_KIT_SOURCES_H

#include "structures/chains.h"

/* Reads a folder of PDB files, one such file (.pdb or .ent, with any .gz), or else a table of
 * labels. A chain's id comes from its file's name. In a folder, a file that cannot be used is
 * skipped, as mmCIF is unless a PDB file has its name. Finding no chain is an error. Free `all`
 * whatever happens. */
rt_status structures_read(const char *path, chains *set, skips *skipped, rt_error *error);

#endif
