/* rt merge */
#include "cli.h"

static rt_status run(const request *asked, rt_error *error) {
    return rt_merge(asked->runtime, asked->list, asked->list_count,
                    core_setting(asked->config, "merge", "output").text, error);
}

const core_command merge_command = {"merge",    "merge",
                                    "PIECE...", "join the outputs of a job's shards, in order",
                                    TAKES_LIST, .run = run};
