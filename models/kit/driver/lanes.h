/* A job on several devices. Each lane is a smaller shard, whose files are pieces in the lanes'
 * folder. A plan there says which outputs they are to become. */
#ifndef RT_KIT_LANES_H
#define RT_KIT_LANES_H

#include "formats/buffer.h"
#include "rt/family.h"

/* Lane `index`'s piece of the job's file number `file`, which goes to `path`; in new memory. */
char *lanes_piece(const rt_lane *lanes, int32_t index, size_t file, const char *path);

/* A NULL path is standard output. With no paths, the lanes leave nothing to join. */
rt_status lanes_write_plan(const rt_lane *lanes, const char *const *paths, size_t count,
                           rt_error *error);

/* Each path ends in a terminator, and "-" is standard output. It is empty if there is no plan. */
rt_status lanes_read_plan(const rt_lane *lanes, buffer *paths, rt_error *error);
rt_status lanes_have_plan(const rt_lane *lanes, bool *have, rt_error *error);

#endif
