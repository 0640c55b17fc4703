#include "driver/rules.h"

#include "driver/provenance.h"
#include "driver/shard.h"

const rt_option rules_option =
    RT_OPTION("rules", .type = RT_OPTION_WORD, .fallback = "2", .words = "1|2",
              .help = "1 works as rt 0.1.0 did, for the remaining shards of a job that it began");

static rt_status find_in_state(const char *path, spool_assembly assembly, json_t **found,
                               rt_error *error) {
    char *name;
    RT_TRY(resume_state_name(path, assembly, &name, error));
    buffer content = {0};
    resume_state saved;
    bool exists = false;
    const rt_status status = resume_state_read(name, &content, &saved, &exists, error);
    *found = status == RT_OK && exists ? json_incref(saved.info.job) : NULL;
    job_info_free(&saved.info);
    buffer_free(&content);
    free(name);
    return status;
}

static rt_status find_at(const char *path, spool_assembly assembly, json_t **found,
                         rt_error *error) {
    RT_TRY(find_in_state(path, assembly, found, error));
    if (*found != NULL) {
        return RT_OK;
    }
    provenance read;
    bool holds = false;
    rt_status status = provenance_read(path, &read, &holds, error);
    if (status == RT_OK && holds) {
        status = provenance_fits(path, &read.file, false, &holds, error);
    }
    *found = status == RT_OK && holds ? json_incref(read.info.job) : NULL;
    job_info_free(&read.info);
    return status;
}

rt_status saved_job_find(const rt_job *job, const char *path, spool_assembly assembly,
                         json_t **found, rt_error *error) {
    *found = NULL;
    for (int32_t i = 0; job->lane != NULL && i < job->lane->count && *found == NULL; i++) {
        char *piece = lanes_piece(job->lane, i, 0, path);
        const rt_status status =
            piece != NULL ? find_at(piece, assembly, found, error) : RT_FAIL_MEMORY(error);
        free(piece);
        RT_TRY(status);
    }
    return *found == NULL ? find_at(path, assembly, found, error) : RT_OK;
}

rt_status rules_choose(const rt_job *job, const char *task, driver_file first, rule_set *chosen,
                       rt_error *error) {
    const rt_setting asked = rt_config_get(job->config, task, &rules_option);
    *chosen = (rule_set){.are_first = asked.word == 0};
    if (asked.given || rt_config_get(job->config, task, &driver_resume).integer == 0 ||
        first.path == NULL || spool_is_direct(first.path) || job->benchmark) {
        return RT_OK;
    }
    json_t *saved;
    RT_TRY(saved_job_find(job, first.path, first.assembly, &saved, error));
    chosen->are_first = saved != NULL && json_object_get(json_object_get(saved, "settings"),
                                                         rules_option.key) == NULL;
    json_decref(saved);
    return RT_OK;
}

char rules_separator(rule_set *rules, const char *path, char usual) {
    const bool asks_for_tabs = endings_promise(path, "tsv");
    const bool asks_for_other = usual == '\t' ? endings_promise(path, "csv") : asks_for_tabs;
    if (!asks_for_other ||
        rules_keep_first(rules, "did not choose this separator by the output's name")) {
        return usual;
    }
    return asks_for_tabs ? '\t' : ',';
}
