#include "driver/outputs.h"

#include "driver/derived.h"
#include "driver/identity.h"
#include "driver/lanes.h"
#include "driver/named_files.h"
#include "driver/paths.h"
#include "driver/publish.h"
#include "driver/rules.h"
#include "results/writers.h"
#include "rt/guard.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <strings.h>
#include <unistd.h>

const rt_option driver_output = DRIVER_OUTPUT(NULL);
const rt_option driver_resume =
    RT_OPTION("resume", .type = RT_OPTION_FLAG, .fallback = "false",
              .help = "go on from where an earlier run with this output stopped");
const rt_option driver_interval =
    RT_OPTION("save_seconds", .type = RT_OPTION_NUMBER, .placeholder = "S|auto", .fallback = "auto",
              .words = "auto", .most = 1e9, .help = "how often to save progress for --resume");

enum { TRIFLING_SECONDS = 10 };

static rt_setting setting_of(const outputs *all, const rt_option *option) {
    return rt_config_get(all->job->config, all->task->name, option);
}

static bool is_long_job(const rt_job *job) {
    return job_option(job, "resume") == &driver_resume && !job->benchmark && job->dry_run == NULL;
}

static const char *header_of(const driver_task *task, size_t file) {
    const char *header =
        file == 0 && task->header != NULL ? task->header : task->files[file].header;
    return header != NULL ? header : "";
}

void outputs_add_headers(const outputs *all, buffer *texts) {
    for (size_t i = 0; i < all->now.file_count; i++) {
        const char *header = header_of(all->task, i);
        if (all->task->files[i].table != NULL) {
            named_files_add(&texts[i], all->task->files[i].table, header, strlen(header));
        } else {
            buffer_add(&texts[i], header, strlen(header));
        }
    }
}

static rt_status name_files(outputs *all, rt_error *error) {
    const driver_task *task = all->task;
    const char *first = setting_of(all, task->output != NULL ? task->output : &driver_output).text;
    if (all->job->benchmark && first != NULL) {
        rt_say(all->job->observer, RT_NOTE, "a benchmark writes nothing to %s", first);
    }
    for (size_t i = 0; i < DRIVER_MOST_FILES && (i == 0 || task->files[i].path != NULL); i++) {
        const driver_file *file = &task->files[i];
        const char *path = file->path != NULL ? file->path : first;
        path = all->job->benchmark || (path != NULL && strcmp(path, "-") == 0) ? NULL : path;
        for (size_t k = 0; k < i && !all->job->benchmark; k++) {
            bool is_same = path == all->paths[k];
            if (path != NULL && all->paths[k] != NULL) {
                RT_TRY(path_is_same(path, all->paths[k], &is_same, error));
            }
            if (is_same) {
                return RT_FAIL(error, RT_ERROR_INPUT, "%s: each output needs a file of its own",
                               path != NULL ? path : "standard output");
            }
        }
        all->paths[all->now.file_count++] = path;
        file_facts *facts = &all->now.files[i];
        facts->is_assembled = file->assembly.assemble != NULL;
        facts->is_compressed = !facts->is_assembled && spool_compresses(path);
        facts->level = file->level;
        facts->header_bytes = strlen(header_of(task, i));
        snprintf(facts->format, sizeof facts->format, "%s",
                 file->format != NULL ? file->format : "text");
        snprintf(facts->part, sizeof facts->part, "%s", file->part != NULL ? file->part : "");
        snprintf(facts->table, sizeof facts->table, "%s", file->table != NULL ? file->table : "");
    }
    return RT_OK;
}

static rt_status check_no_output(const outputs *all, const char *provenance, rt_error *error) {
    for (size_t i = 0; i < all->now.file_count; i++) {
        bool is_same = false;
        RT_TRY(all->paths[i] != NULL ? path_is_same(provenance, all->paths[i], &is_same, error)
                                     : RT_OK);
        if (is_same) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s: this is the name of another output's provenance file",
                           all->paths[i]);
        }
    }
    return RT_OK;
}

/* A task may open a file at any time, so this is done before the work and after it. */
static rt_status check_inputs_stay(const outputs *all, rt_error *error) {
    for (size_t i = 0; i < all->now.file_count; i++) {
        if (all->paths[i] == NULL) {
            RT_TRY(file_is_in_memory(&all->now.files[i]) ? RT_OK
                                                         : rt_guard_output("/dev/stdout", error));
            continue;
        }
        char *provenance = receipt_name(all->paths[i]);
        rt_status status = provenance == NULL && errno == ENOMEM
                               ? RT_FAIL_MEMORY(error)
                               : rt_guard_output(all->paths[i], error);
        status = status == RT_OK ? rt_guard_output(provenance, error) : status;
        status = status == RT_OK && provenance != NULL ? check_no_output(all, provenance, error)
                                                       : status;
        free(provenance);
        RT_TRY(status);
    }
    return RT_OK;
}

static rt_status check_endings(const outputs *all, rt_error *error) {
    const rt_setting asked = job_setting(all->job, "format");
    const file_facts *files = all->now.files;
    for (size_t i = 0; i < all->now.file_count; i++) {
        const bool is_chosen = asked.given && strcasecmp(asked.text, "auto") != 0 &&
                               strcmp(files[i].format, files[0].format) == 0;
        const rt_status status = endings_check(all->paths[i], &files[i], is_chosen, error);
        if (status != RT_OK && (i == 0 || strcmp(files[i].format, files[0].format) != 0)) {
            endings_suggest(&all->task->files[i], error);
        }
        RT_TRY(status);
    }
    return RT_OK;
}

static rt_status check_derived(outputs *all, rt_error *error) {
    const driver_task *task = all->task;
    for (size_t i = 0; i < all->now.file_count; i++) {
        const char *path = all->paths[i];
        const file_facts *file = &all->now.files[i];
        if (path == NULL || spool_is_direct(path)) {
            continue;
        }
        RT_TRY(task->files[i].is_derived ? derived_check_mate(path, file->part, NULL, error)
                                         : RT_OK);
        RT_TRY(file_has_ids(file) && is_long_job(all->job) ? derived_check_ids(path, NULL, error)
                                                           : RT_OK);
        uint64_t count = 0;
        RT_TRY(file_is_folder(file) && path_is_folder(path) ? named_files_count(path, &count, error)
                                                            : RT_OK);
        if (count > 0 && task->id_of != NULL && identity_fleeting_input(task) == NULL) {
            all->filled_folder = path;
        }
    }
    return RT_OK;
}

/* A job that is resumed, or goes by the first rules, keeps its names. An unfinished one may have
 * put some of its files in place, which only the check at the end can tell from others. */
static rt_status check_names(outputs *all, bool resumes, rt_error *error) {
    for (size_t i = 0; i < DRIVER_MOST_INPUTS; i++) {
        RT_TRY(rt_guard_input(all->task->inputs[i].path, error));
    }
    RT_TRY(check_inputs_stay(all, error));
    const rt_lane *lane = all->job->lane;
    char *state_path = NULL;
    RT_TRY(all->paths[0] != NULL
               ? resume_state_name(all->paths[0], all->task->files[0].assembly, &state_path, error)
               : RT_OK);
    const bool has_state = state_path != NULL && access(state_path, F_OK) == 0;
    free(state_path);
    json_t *saved = NULL;
    RT_TRY(
        resumes && all->paths[0] != NULL
            ? saved_job_find(all->job, all->paths[0], all->task->files[0].assembly, &saved, error)
            : RT_OK);
    const bool has_names =
        saved != NULL || (all->task->rules != NULL && all->task->rules->are_first);
    json_decref(saved);
    RT_TRY(has_names ? RT_OK : check_endings(all, error));
    return has_state || (lane != NULL && lane->index > 0) ? RT_OK : check_derived(all, error);
}

static rt_status identify(outputs *all, rt_error *error) {
    if (all->run != NULL) {
        return RT_OK;
    }
    identity_stamp(all->task, all->stamps);
    all->now.of.runs = json_array();
    return all->now.of.runs != NULL
               ? identity_make(all->task, all->job, &all->now.of, &all->run, error)
               : RT_FAIL_MEMORY(error);
}

/* Lane 0 tries the job's own outputs before any work, and clears away an earlier run's spools. */
static rt_status make_way_for_lanes(const outputs *all, rt_error *error) {
    const rt_observer *observer = all->job->observer;
    for (size_t i = 0; i < all->now.file_count; i++) {
        const char *path = all->paths[i];
        const spool_assembly assembly = all->task->files[i].assembly;
        if (path == NULL || spool_is_direct(path)) {
            continue;
        }
        spool *trial;
        RT_TRY(earlier_check_output(all, path, all->now.of.part, error));
        RT_TRY(spool_claim(path, observer, assembly, 0, &trial, error));
        const rt_status status = earlier_make_way(path, assembly, observer, error);
        spool_keep(trial, status != RT_OK);
        spool_close(trial);
        RT_TRY(status);
    }
    return RT_OK;
}

/* A job that began on one device goes on in lane 0 alone, and one that is finished in none. */
static rt_status choose_lane(outputs *all, bool resumes, const char *state_path, bool *is_lane,
                             rt_error *error) {
    const rt_lane *lane = all->job->lane;
    bool has_plan;
    RT_TRY(identify(all, error));
    RT_TRY(lanes_have_plan(lane, &has_plan, error));
    *is_lane = state_path == NULL || access(state_path, F_OK) != 0;
    if (!*is_lane && lane->index == 0) {
        rt_say(all->job->observer, RT_NOTE, "the job began on one device, and goes on with one");
    }
    all->is_finished = !*is_lane && lane->index > 0;
    if (*is_lane && resumes && !has_plan) {
        RT_TRY(earlier_is_finished(all, all->paths, all->now.of.part, &all->is_finished, error));
        *is_lane = !all->is_finished;
    }
    if (lane->index > 0) {
        return RT_OK;
    }
    RT_TRY(*is_lane && !has_plan ? earlier_check_shard(all, error) : RT_OK);
    RT_TRY(*is_lane ? make_way_for_lanes(all, error) : RT_OK);
    return lanes_write_plan(lane, all->paths, *is_lane ? all->now.file_count : 0, error);
}

static rt_status enter_lane(outputs *all, bool resumes, rt_error *error) {
    const rt_lane *lane = all->job->lane;
    char *state_path = NULL;
    RT_TRY(resumes
               ? resume_state_name(all->paths[0], all->task->files[0].assembly, &state_path, error)
               : RT_OK);
    bool is_lane = false;
    const rt_status status = choose_lane(all, resumes, state_path, &is_lane, error);
    free(state_path);
    if (status != RT_OK || !is_lane) {
        return status;
    }
    shard *part = &all->now.of.part;
    part->index = part->index * (uint64_t)lane->count + (uint64_t)lane->index;
    part->count *= (uint64_t)lane->count;
    for (size_t i = 0; i < all->now.file_count; i++) {
        all->paths[i] = all->pieces[i] = lanes_piece(lane, lane->index, i, all->paths[i]);
        if (all->pieces[i] == NULL) {
            return RT_FAIL_MEMORY(error);
        }
    }
    return RT_OK;
}

static rt_status check_request(const outputs *all, bool resumes, rt_error *error) {
    const char *fleeting = identity_fleeting_input(all->task);
    if (fleeting != NULL && (resumes || all->now.of.part.count > 1 || all->job->lane != NULL)) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: %s reads its input twice, so give a regular file", fleeting,
                       resumes                  ? "--resume"
                       : all->job->lane != NULL ? "--device all"
                                                : "--shard");
    }
    for (size_t i = 0; resumes && i < all->now.file_count; i++) {
        if (all->paths[i] == NULL || spool_is_direct(all->paths[i])) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "--resume needs output that goes to a file; give -o FILE");
        }
    }
    return RT_OK;
}

static rt_status claim_files(outputs *all, size_t *spooled, rt_error *error) {
    *spooled = 0;
    for (size_t i = 0; i < all->now.file_count; i++) {
        const driver_file *file = &all->task->files[i];
        RT_TRY(spool_claim(all->paths[i], all->job->observer, file->assembly, file->level,
                           &all->spools[i], error));
        *spooled += spool_path(all->spools[i]) != NULL;
    }
    return RT_OK;
}

static rt_status look_back(outputs *all, bool resumes, rt_error *error) {
    const shard part = all->now.of.part;
    if (resumes) {
        RT_TRY(earlier_take_state(all, &all->is_resumed, error));
        RT_TRY(all->is_resumed
                   ? RT_OK
                   : earlier_is_finished(all, all->paths, part, &all->is_finished, error));
        if (all->is_resumed || all->is_finished) {
            return RT_OK;
        }
        RT_TRY(earlier_check_shard(all, error));
        return earlier_take_missing(all, error);
    }
    for (size_t i = 0; i < all->now.file_count; i++) {
        RT_TRY(spool_path(all->spools[i]) != NULL
                   ? earlier_check_output(all, all->paths[i], part, error)
                   : RT_OK);
    }
    RT_TRY(earlier_check_shard(all, error));
    return all->state_path != NULL ? earlier_check_state(all->state_path, all->job->observer, error)
                                   : RT_OK;
}

rt_status outputs_open(outputs *all, const driver_task *task, const rt_job *job, rt_error *error) {
    size_t spooled;
    *all = (outputs){.task = task, .job = job, .now.of.part.count = 1};
    snprintf(all->now.of.unit, sizeof all->now.of.unit, "%s", task->unit);
    RT_TRY(name_files(all, error));
    const bool resumes = is_long_job(job) && setting_of(all, &driver_resume).integer != 0;
    RT_TRY(check_names(all, resumes, error));
    if (!is_long_job(job)) {
        return claim_files(all, &spooled, error);
    }
    RT_TRY(shard_asked(job, task->name, &all->now.of.part, error));
    RT_TRY(check_request(all, resumes, error));
    RT_TRY(job->lane != NULL ? enter_lane(all, resumes, error) : RT_OK);
    if (all->is_finished) {
        return RT_OK;
    }
    RT_TRY(claim_files(all, &spooled, error));
    if (spooled < all->now.file_count && all->now.of.part.count > 1 &&
        !file_is_in_memory(all->now.files)) {
        rt_say(job->observer, RT_NOTE, "rt merge can take only a shard that goes to a file of -o");
    }
    if (spooled == 0) {
        return RT_OK;
    }
    RT_TRY(identify(all, error));
    if (spooled == all->now.file_count &&
        (all->state_path = path_format("%s" STATE_SUFFIX, spool_path(all->spools[0]))) == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    return look_back(all, resumes, error);
}

static rt_status take_up(outputs *all, rt_error *error) {
    const resume_state *now = &all->now;
    const driver_task *task = all->task;
    all->saved_records = now->of.done;
    all->is_saved_whole = now->is_complete;
    all->lacks_offsets = now->of.done > 0 && now->text_bytes == 0;
    for (size_t i = 0; i < now->file_count; i++) {
        const spool_mark mark = {now->files[i].size, now->files[i].checksum, now->tails[i].data,
                                 now->tails[i].bytes};
        RT_TRY(all->is_published[i] ? RT_OK : spool_rewind(all->spools[i], &mark, error));
    }
    if (json_is_string(now->of.choices)) {
        rt_job_adopt_choices(all->job, json_string_value(now->of.choices));
    }
    rt_say(all->job->observer, RT_NOTE, "resuming after %" PRIu64 " %s", now->of.done, task->unit);
    return task->restore != NULL && !now->is_complete
               ? task->restore(task->context, now->summary.data, now->summary.bytes, error)
               : RT_OK;
}

static rt_status start_afresh(outputs *all, rt_error *error) {
    if (all->state_path != NULL && unlink(all->state_path) != 0 && errno != ENOENT) {
        return fail_path(all->state_path, "replace", error);
    }
    /* A refill can start again from the output, which stays until its end. */
    if (identity_fleeting_input(all->task) != NULL || all->to_refill != NULL) {
        free(all->state_path);
        all->state_path = NULL;
    }
    for (size_t i = 0; i < all->now.file_count; i++) {
        RT_TRY(spool_rewind(all->spools[i], &(spool_mark){.bytes = 0}, error));
    }
    return outputs_save(all, error);
}

rt_status outputs_begin(outputs *all, rt_error *error) {
    all->has_begun = true;
    all->saved_at = rt_clock_seconds();
    return all->is_resumed ? take_up(all, error) : start_afresh(all, error);
}

rt_status outputs_note_missing(outputs *all, uint64_t index, size_t waiting, rt_error *error) {
    enum { MOST_LISTED = 10000 }; /* so that the provenance file stays within its limit */
    account *of = &all->now.of;
    if (all->lacks_offsets || of->failed >= MOST_LISTED ||
        of->failed != json_array_size(of->missing)) {
        return RT_OK;
    }
    of->missing = of->missing != NULL ? of->missing : json_array();
    const uint64_t offset = all->now.text_bytes + waiting;
    return json_array_append_new(of->missing,
                                 json_pack("[I, I]", (json_int_t)index, (json_int_t)offset)) == 0
               ? RT_OK
               : RT_FAIL_MEMORY(error);
}

rt_status outputs_fail_closed(rt_status status, rt_error *error) {
    return status == RT_ERROR_CLOSED
               ? RT_FAIL(error, RT_ERROR_IO, "%s, so the other outputs are not whole",
                         error->message)
               : status;
}

rt_status outputs_write(outputs *all, buffer *texts, rt_error *error) {
    all->now.text_bytes += all->lacks_offsets ? 0 : texts[0].size;
    for (size_t i = 0; i < all->now.file_count; i++) {
        const size_t size = texts[i].size;
        texts[i].size = 0;
        RT_TRY(texts[i].failed ? RT_FAIL_MEMORY(error)
                               : spool_write(all->spools[i], texts[i].data, size, error));
    }
    return RT_OK;
}

static rt_status count_work(outputs *all, double time, rt_error *error) {
    account *of = &all->now.of;
    if (of->part.count == 1) {
        of->part.end = of->part.total = of->done;
    }
    return json_integer_set(json_object_get(all->run, "records"),
                            (json_int_t)(of->done - all->saved_records)) == 0 &&
                   json_real_set(json_object_get(all->run, "seconds"),
                                 round((time - all->saved_at) * 1e3) / 1e3) == 0 &&
                   account_add_run(of->runs, all->run)
               ? RT_OK
               : RT_FAIL_MEMORY(error);
}

static rt_status note_choices(outputs *all, rt_error *error) {
    char text[1 << 16];
    rt_job_choices(all->job, text, sizeof text);
    if (text[0] == '\0') {
        return RT_OK;
    }
    json_decref(all->now.of.choices);
    all->now.of.choices = json_string(text);
    return all->now.of.choices != NULL ? RT_OK : RT_FAIL_MEMORY(error);
}

/* The spools are on disk before the state that counts on them. */
static rt_status save(outputs *all, rt_error *error) {
    resume_state *now = &all->now;
    const double start = rt_clock_seconds();
    RT_TRY(all->run != NULL ? identity_check_inputs(all->task, &now->of, all->stamps, error)
                            : RT_OK);
    mode_t most = 0666;
    for (size_t i = 0; i < now->file_count; i++) {
        most &= all->state_path != NULL ? path_mode(all->paths[i]) : most;
        spool_mark mark;
        RT_TRY(spool_save(all->spools[i], &mark, error));
        now->files[i].size = mark.bytes;
        now->files[i].checksum = mark.checksum;
        now->tails[i] = (rt_source){mark.tail, mark.tail_size};
    }
    now->of.spool_checksum = now->files[0].checksum;
    RT_TRY(all->run != NULL ? count_work(all, start, error) : RT_OK);
    if (all->state_path == NULL) {
        return RT_OK;
    }
    RT_TRY(note_choices(all, error));
    all->saved.size = 0;
    if (all->task->save != NULL && !now->is_complete) {
        all->task->save(all->task->context, &all->saved);
    }
    now->summary = (rt_source){all->saved.data, all->saved.size};
    RT_TRY(all->saved.failed ? RT_FAIL_MEMORY(error)
                             : resume_state_write(all->state_path, now, most, error));
    all->saved_records = now->of.done;
    all->is_saved_whole = now->is_complete;
    all->saved_at = start;
    /* Saving takes a hundredth of the time, unless that would put more than seconds at risk. */
    all->interval = fmin(fmax(100 * (rt_clock_seconds() - start), 0.25), 5);
    return RT_OK;
}

rt_status outputs_save(outputs *all, rt_error *error) {
    return all->state_path != NULL ? save(all, error) : RT_OK;
}

bool outputs_save_is_due(const outputs *all) {
    if (all->state_path == NULL || all->now.of.done == all->saved_records) {
        return false;
    }
    const rt_setting asked = setting_of(all, &driver_interval);
    return rt_clock_seconds() - all->saved_at >= (asked.word < 0 ? asked.number : all->interval);
}

rt_status outputs_seal(outputs *all, rt_error *error) {
    for (size_t i = 0; i < all->now.file_count; i++) {
        RT_TRY(spool_seal(all->spools[i], error));
    }
    all->now.is_complete = true;
    return save(all, error);
}

rt_status outputs_publish(outputs *all, rt_error *error) {
    RT_TRY(check_inputs_stay(all, error));
    for (size_t i = 0; i < all->now.file_count; i++) {
        const char *spooled = spool_path(all->spools[i]);
        if (all->task->files[i].is_derived && spooled != NULL && all->pieces[i] == NULL &&
            !all->is_published[i]) {
            RT_TRY(derived_check_mate(all->paths[i], all->now.files[i].part, spooled, error));
        }
    }
    const account *of = all->run != NULL ? &all->now.of : NULL;
    for (size_t i = 0; i < all->now.file_count; i++) {
        if (all->is_published[i]) {
            RT_TRY(receipt_write(all->paths[i], &all->now.of, all->now.files[i], error));
        } else if (spool_path(all->spools[i]) != NULL) {
            RT_TRY(publish_output(all->spools[i], all->paths[i], of, all->now.files[i], error));
        }
    }
    return RT_OK;
}

/* True if the spool has moved. If it cannot be kept, --resume computes everything again. */
static bool keep_for_refill(const outputs *all) {
    const char *spooled = spool_path(all->spools[0]);
    char kept[PATH_MAX];
    if (spooled == NULL || !earlier_kept_name(all->spools[0], kept)) {
        return false;
    }
    unlink(kept);
    return account_lists_missing(&all->now.of) && identity_fleeting_input(all->task) == NULL &&
           rename(spooled, kept) == 0;
}

void outputs_close(outputs *all, rt_status status, rt_error *error) {
    /* Mending the input would make it another job. But some libraries report a failed read as bad
     * input, and a job may go on without --strict, so more than a trifle is kept. */
    const bool is_hopeless = status == RT_ERROR_INPUT && !all->is_resumed && !all->is_saved_whole &&
                             account_seconds(&all->now.of) < TRIFLING_SECONDS;
    const bool keeps =
        status != RT_OK && all->state_path != NULL && all->saved_records > 0 && !is_hopeless;
    const bool decides = all->has_begun || all->is_finished;
    if (keeps && status != RT_ERROR_INPUT) {
        rt_error_set(error, status, "%s; --resume will go on after %" PRIu64 " %s", error->message,
                     all->saved_records, all->task->unit);
    }
    if (decides && !keeps && all->state_path != NULL) {
        unlink(all->state_path);
    }
    const bool has_moved = status == RT_OK && all->has_begun && keep_for_refill(all);
    for (size_t i = 0; i < DRIVER_MOST_FILES; i++) {
        if (decides && all->spools[i] != NULL) {
            spool_keep(all->spools[i], keeps || (i == 0 && has_moved));
        }
        spool_close(all->spools[i]);
        free(all->pieces[i]);
    }
    account_free(&all->now.of);
    json_decref(all->run);
    json_decref(all->to_refill);
    free(all->earlier_text);
    buffer_free(&all->saved);
    free(all->state_path);
}
