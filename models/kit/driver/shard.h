/* Which of a job's records a run is to compute. Shards are runs of neighbouring records, of about
 * equal cost. Shard I of N is exactly shards IM to IM + M − 1 of NM, which is how lanes share it.
 */
#ifndef RT_KIT_SHARD_H
#define RT_KIT_SHARD_H

#include "formats/buffer.h"
#include "rt/family.h"

/* A job that is not sharded is shard 0 of 1, whose end is known only when it is reached. */
typedef struct shard {
    uint64_t index, count;
    uint64_t first, end, total; /* records; the last is the whole job's */
} shard;

/* Sets the index and count by the option. */
rt_status shard_asked(const rt_job *job, const char *task, shard *asked, rt_error *error);

/* The costs of a job's records. Past 2¹⁸ of them it keeps only the sums of equal runs, so that its
 * memory is bounded. Start it as zeros, and free `sums`. */
typedef struct survey {
    uint64_t *sums; /* of the records before k << shift */
    uint32_t shift;
    uint64_t records, cost;
} survey;

rt_status survey_add(survey *costs, uint64_t cost, rt_error *error);

/* Sets the range. A survey with no sums is of records that cost the same. */
void shard_place(shard *part, const survey *costs);

/* A job on several devices. Each lane is a smaller shard, whose files are pieces in the lanes'
 * folder. A plan there says which outputs they are to become. */

/* Lane `index`'s piece of the job's file number `file`, which goes to `path`; in new memory. */
char *lanes_piece(const rt_lane *lanes, int32_t index, size_t file, const char *path);

/* A NULL path is standard output. With no paths, the lanes leave nothing to join. */
rt_status lanes_write_plan(const rt_lane *lanes, const char *const *paths, size_t count,
                           rt_error *error);

/* Each path ends in a terminator, and "-" is standard output. It is empty if there is no plan. */
rt_status lanes_read_plan(const rt_lane *lanes, buffer *paths, rt_error *error);
rt_status lanes_have_plan(const rt_lane *lanes, bool *have, rt_error *error);

#endif
