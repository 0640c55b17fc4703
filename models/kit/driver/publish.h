/* Turns a sealed spool into its output, and writes the provenance file. */
#ifndef RT_KIT_PUBLISH_H
#define RT_KIT_PUBLISH_H

#include "driver/receipt.h"
#include "driver/spool.h"

/* `of` is NULL for a task that keeps no provenance, and so writes no folder. */
rt_status publish_output(spool *from, const char *path, const account *of, file_facts file,
                         rt_error *error);

#endif
