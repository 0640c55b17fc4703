/* rt pull */
#include "cli.h"

#include <limits.h>

static rt_status prepare(const request *asked, rt_error *error) {
    return asked->operand == NULL
               ? RT_OK
               : rt_config_set(asked->config, "model", "path", asked->operand, NULL, error);
}

static rt_status run(const request *asked, rt_error *error) {
    char path[PATH_MAX];
    RT_TRY(rt_model_pull(asked->runtime, NULL, path, sizeof path, error));
    terminal_clear_progress();
    puts(path);
    return RT_OK;
}

const core_command pull_command = {
    "pull",     "pull",
    "ORG/NAME", "fetch a model from the Hugging Face Hub, and print its folder",
    TAKES_WORD, .prepare = prepare,
    .run = run};
