/* Running a job in lanes, and merging shards. Only the families know the formats, so each is
 * offered the shards in turn. */
#include "runtime/runtime.h"

static rt_status offer_in_turn(const rt_runtime *runtime, rt_merge_request request,
                               rt_error *error) {
    request.size = sizeof request;
    request.observer = &runtime->observer;
    for (const found_plugin *plugin = runtime->plugins; plugin != NULL; plugin = plugin->next) {
        bool is_own = false;
        rt_status status = RT_OK;
        request.family = plugin->info.name;
        if (plugin->family.merge != NULL) {
            IN_C_LOCALE(status = plugin->family.merge(&request, &is_own, error));
        }
        if (status != RT_OK || is_own) {
            return status;
        }
    }
    return RT_FAIL(error, RT_ERROR_INPUT,
                   "the family of model that made the pieces is not installed; see 'rt plugins'");
}

static rt_status offer(const rt_runtime *runtime, rt_merge_request request, rt_error *error) {
    guard inputs = {.what = "the input"};
    guard *outside = guard_swap(&inputs);
    rt_status status = runtime_guard_inputs(runtime, runtime->config, error);
    status = status == RT_OK ? offer_in_turn(runtime, request, error) : status;
    guard_swap(outside);
    free(inputs.files.items);
    return status;
}

rt_status rt_merge(rt_runtime *runtime, const char *const *pieces, size_t count, const char *output,
                   rt_error *error) {
    if (count == 0) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "merge needs the shards' outputs, as in 'rt merge part*.gz -o all.gz'");
    }
    return offer(runtime,
                 (rt_merge_request){.pieces = pieces, .piece_count = count, .output = output},
                 error);
}

/* Checks a lane, and copies it at this build's size. */
static rt_status lane_take(const rt_lane *given, rt_lane *taken, rt_error *error) {
    *taken = (rt_lane){.size = sizeof *taken};
    sized_copy(taken, given);
    return taken->folder != NULL && taken->index >= 0 && taken->index < taken->count &&
                   taken->count <= RT_MOST_LANES
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "a lane needs a folder, and an index below a count of at most %d",
                         RT_MOST_LANES);
}

rt_status rt_merge_lanes(rt_runtime *runtime, const rt_lane *any, rt_error *error) {
    rt_lane lanes;
    RT_TRY(lane_take(any, &lanes, error));
    return offer(runtime, (rt_merge_request){.lanes = &lanes}, error);
}

rt_status rt_model_run_lane(rt_model *model, const char *task, const rt_config *options,
                            const rt_lane *lane, rt_error *error) {
    rt_lane checked;
    RT_TRY(lane_take(lane, &checked, error));
    const rt_task *found = rt_model_task(model, task);
    if (found != NULL && rt_option_find(found->options, "shard", NULL) == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "with this %s model, '%s' runs on one device",
                       model->plugin->info.name, task);
    }
    rt_work done = {.size = sizeof done};
    const rt_job job = {
        .size = sizeof job, .observer = &model->runtime->observer, .work = &done, .lane = &checked};
    return model_run(model, task, options, job, error);
}
