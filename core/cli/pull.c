/* rt pull */
#include "cli.h"

#include <limits.h>

rt_status command_pull(rt_runtime *runtime, rt_error *error) {
    char path[PATH_MAX];
    RT_TRY(rt_model_pull(runtime, NULL, path, sizeof path, error));
    terminal_clear_progress();
    puts(path);
    return RT_OK;
}
