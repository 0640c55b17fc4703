/* --profile, --profile-json and --profile-trace. */
#ifndef RT_CLI_PROFILE_H
#define RT_CLI_PROFILE_H

#include "cli.h"

/* The flag of one of the three that is set, or NULL. */
const char *profile_flag(const rt_config *config);

/* Refuses, before any work, a file that cannot be written or that the task uses. */
rt_status check_profile_files(const rt_runtime *runtime, const rt_config *config, const char *task,
                              rt_error *error);

/* Loads the model and runs the task, or one lane of it, with any profile that the settings ask for.
 * `since` is when the wall time began. A lane leaves `work` alone, and it may then be NULL. */
rt_status load_and_run(rt_runtime *runtime, const rt_config *config, const char *task,
                       const rt_lane *lane, double since, const rt_observer *observer,
                       rt_work *work, rt_error *error);

#endif
