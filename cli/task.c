/* rt TASK */
#include "profile.h"

rt_status run_task(const request *asked, rt_error *error) {
    bool has_run = false;
    RT_TRY(check_profile_files(asked->runtime, asked->config, asked->task, error));
    RT_TRY(command_lanes(asked->runtime, asked->config, asked->task, &asked->observer, &has_run,
                         error));
    return has_run ? RT_OK
                   : load_and_run(asked->runtime, asked->config, asked->task, NULL, asked->started,
                                  &asked->observer, error);
}
