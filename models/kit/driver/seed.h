#ifndef RT_KIT_SEED_H
#define RT_KIT_SEED_H

#include "rt/family.h"

extern const rt_option seed_option;

/* The user's seed, or else a new one, which is told. A benchmark's or a dry run's is 0. */
rt_status seed_choose(const rt_job *job, const char *task, uint64_t *seed, rt_error *error);

/* The same for a long job whose first file is `path`, which may be NULL. A resumed job keeps its
 * seed, and a shard must be given one. */
rt_status seed_for_job(const rt_job *job, const char *task, const char *path, uint64_t *seed,
                       rt_error *error);

#endif
