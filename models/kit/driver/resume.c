/* What earlier runs left under the same names: what --resume takes up, and what a fresh start must
 * not destroy. */
#include "driver/identity.h"
#include "driver/named_files.h"
#include "driver/outputs.h"
#include "driver/paths.h"
#include "driver/publish.h"

#include <inttypes.h>
#include <unistd.h>

/* NULL if the files are of one kind. */
static const char *file_difference(const file_facts *ours, const file_facts *other,
                                   char text[DIFFERENCE_TEXT]) {
    if (strcmp(ours->format, other->format) != 0) {
        snprintf(text, DIFFERENCE_TEXT, "its format is %s, not %s", other->format, ours->format);
        return text;
    }
    return strcmp(ours->part, other->part) != 0 || ours->is_assembled != other->is_assembled ||
                   ours->is_compressed != other->is_compressed
               ? "it has other outputs"
               : NULL;
}

static const char *job_difference(json_t *job, shard part, const job_info *other,
                                  char text[DIFFERENCE_TEXT]) {
    const char *difference = identity_difference(job, other->job, text);
    difference = difference != NULL ? difference : identity_misreading(job, other, text);
    if (difference != NULL ||
        (part.index == other->part.index && part.count == other->part.count)) {
        return difference;
    }
    snprintf(text, DIFFERENCE_TEXT, "it is shard %" PRIu64 "/%" PRIu64 ", not %" PRIu64 "/%" PRIu64,
             other->part.index, other->part.count, part.index, part.count);
    return text;
}

static rt_status check_same_job(const outputs *out, const resume_state *found, rt_error *error) {
    char text[DIFFERENCE_TEXT];
    const resume_state *ours = &out->now;
    const char *difference = job_difference(ours->info.job, ours->info.part, &found->info, text);
    if (difference == NULL && ours->file_count != found->file_count) {
        difference = "it has other outputs";
    }
    for (size_t i = 0; difference == NULL && i < ours->file_count; i++) {
        difference = file_difference(&ours->files[i], &found->files[i], text);
    }
    return difference == NULL
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "%s: cannot resume, as the unfinished run is of another job: %s",
                         out->paths[0], difference);
}

/* A run may have been killed between two of its renames. */
static rt_status check_spools(outputs *out, const resume_state *found, rt_error *error) {
    for (size_t i = 0; i < found->file_count; i++) {
        const file_facts *file = &found->files[i];
        if (spool_reaches(out->spools[i],
                          &(spool_mark){.bytes = file->size, .checksum = file->checksum})) {
            continue;
        }
        RT_TRY(found->is_complete && !file->is_assembled
                   ? provenance_fits(out->paths[i], file, true, &out->is_published[i], error)
                   : RT_OK);
        if (!out->is_published[i]) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s: cannot resume, as it is missing or damaged; remove %s to start "
                           "afresh",
                           spool_path(out->spools[i]), out->state_path);
        }
    }
    return RT_OK;
}

rt_status resume_take_state(outputs *out, bool *exists, rt_error *error) {
    resume_state found;
    rt_status status = resume_state_read(out->state_path, &out->saved, &found, exists, error);
    if (status == RT_OK && *exists && (status = check_same_job(out, &found, error)) == RT_OK &&
        (status = check_spools(out, &found, error)) == RT_OK &&
        (status = identity_mark_checked(out->now.info.job, &found.info, error)) == RT_OK) {
        /* The paths and the version are the latest run's. */
        json_t *paths = found.info.paths;
        found.info.paths = out->now.info.paths;
        out->now.info.paths = paths;
        memcpy(found.info.version, out->now.info.version, sizeof found.info.version);
        /* With no record done, the headers are written anew. */
        for (size_t i = 0; found.info.done == 0 && !found.is_complete && i < found.file_count;
             i++) {
            found.files[i].header_bytes = out->now.files[i].header_bytes;
        }
        const resume_state fresh = out->now;
        out->now = found;
        found = fresh;
    }
    job_info_free(&found.info);
    return status;
}

/* A provenance file counts only while its output is there. */
static rt_status read_standing_provenance(const char *path, provenance *found, bool *holds,
                                          rt_error *error) {
    RT_TRY(provenance_read(path, found, holds, error));
    const bool lists_files = *holds && found->info.writers != NULL && path_is_folder(path);
    RT_TRY(*holds ? provenance_fits(path, &found->file, false, holds, error) : RT_OK);
    /* Files that were added to a folder make no difference. */
    return lists_files && !*holds ? derived_folder_is_whole(path, found->info.writers, holds, error)
                                  : RT_OK;
}

/* Whether the output is as it was written, by its checksums. */
static rt_status is_unchanged(const char *path, const provenance *found, bool *is,
                              rt_error *error) {
    if (found->info.writers != NULL) {
        return derived_folder_is_whole(path, found->info.writers, is, error);
    }
    RT_TRY(provenance_fits(path, &found->file, true, is, error));
    return *is ? provenance_fits_ids(path, &found->file, is, error) : RT_OK;
}

rt_status resume_is_finished(const outputs *out, const char *const *paths, shard part, bool *is,
                             rt_error *error) {
    *is = true;
    for (size_t i = 0; i < out->now.file_count; i++) {
        provenance found;
        bool holds = false;
        char text[DIFFERENCE_TEXT];
        const char *difference = NULL;
        rt_status status = read_standing_provenance(paths[i], &found, &holds, error);
        if (status == RT_OK && holds &&
            (difference = job_difference(out->now.info.job, part, &found.info, text)) == NULL) {
            difference = file_difference(&out->now.files[i], &found.file, text);
            holds = found.info.failed == 0;
            status = holds && *is ? is_unchanged(paths[i], &found, &holds, error) : RT_OK;
        }
        job_info_free(&found.info);
        RT_TRY(status);
        if (difference != NULL) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s: cannot resume, as it is the result of another job: %s; move it "
                           "away, or give the output another name",
                           paths[i], difference);
        }
        *is = *is && holds;
    }
    return RT_OK;
}

bool resume_kept_name(const spool *output, char name[PATH_MAX]) {
    return snprintf(name, PATH_MAX, "%s.rt-spool.kept", spool_final_path(output)) < PATH_MAX;
}

static rt_status find_refill_source(outputs *out, const provenance *found, rt_error *error) {
    char kept[PATH_MAX];
    bool is_sound = false;
    if (!found->file.is_assembled) {
        RT_TRY(provenance_fits(out->paths[0], &found->file, true, &is_sound, error));
    } else if (resume_kept_name(out->spools[0], kept) && access(kept, R_OK) == 0) {
        uint32_t checksum;
        RT_TRY(path_checksum(kept, &checksum, error));
        is_sound = checksum == found->info.spool_checksum;
    }
    out->refill_source = is_sound ? strdup(found->file.is_assembled ? kept : out->paths[0]) : NULL;
    return is_sound && out->refill_source == NULL ? RT_FAIL_MEMORY(error) : RT_OK;
}

rt_status resume_take_missing(outputs *out, rt_error *error) {
    provenance found;
    bool holds = false;
    rt_status status = read_standing_provenance(out->paths[0], &found, &holds, error);
    if (status == RT_OK && holds && out->now.file_count == 1 &&
        job_info_lists_missing(&found.info)) {
        status = find_refill_source(out, &found, error);
    }
    if (out->refill_source != NULL) {
        job_info *ours = &out->now.info;
        out->to_refill = json_incref(found.info.missing);
        json_decref(ours->runs);
        ours->runs = json_incref(found.info.runs);
        ours->part = found.info.part;
        ours->done = out->saved_records = found.info.done - found.info.failed;
        ours->gaps = found.info.gaps;
        ours->skipped = found.info.skipped;
        out->now.files[0].header_bytes = found.file.header_bytes;
        rt_say(out->job->observer, RT_NOTE, "%s: computing the %" PRIu64 " of its %s that it lacks",
               out->paths[0], found.info.failed, ours->unit);
    }
    job_info_free(&found.info);
    return status;
}

rt_status restart_check_state(const char *state_path, const rt_observer *observer,
                              rt_error *error) {
    enum { MOST_SECONDS_LOST = 600 };
    buffer content = {0};
    resume_state found;
    bool exists = false;
    const rt_status status = resume_state_read(state_path, &content, &found, &exists, error);
    const bool has_work = status == RT_OK && exists && found.info.done > 0;
    const double seconds = has_work ? job_info_seconds(&found.info) : 0;
    job_info_free(&found.info);
    buffer_free(&content);
    if (seconds > MOST_SECONDS_LOST) {
        return RT_FAIL(
            error, RT_ERROR_INPUT,
            "%s: it holds %.0f minutes of an unfinished run; give --resume, or remove it "
            "to start afresh",
            state_path, seconds / 60);
    }
    if (has_work) {
        rt_say(observer, RT_NOTE,
               "starting afresh; --resume would have kept an earlier run's %" PRIu64 " %s",
               found.info.done, found.info.unit);
    }
    return status == RT_ERROR_INPUT ? RT_OK : status;
}

rt_status restart_remove_state(const char *path, spool_assembly assembly,
                               const rt_observer *observer, rt_error *error) {
    char *state_path;
    RT_TRY(resume_state_name(path, assembly, &state_path, error));
    const rt_status status = restart_check_state(state_path, observer, error);
    if (status == RT_OK) {
        unlink(state_path);
    }
    free(state_path);
    return status;
}

rt_status restart_check_output(const outputs *out, const char *path, shard part, rt_error *error) {
    if (part.count == 1) {
        return RT_OK;
    }
    provenance found;
    bool holds = false;
    const rt_status status = read_standing_provenance(path, &found, &holds, error);
    const bool is_sibling = status == RT_OK && holds && found.info.part.count == part.count &&
                            found.info.part.index != part.index &&
                            json_equal(found.info.job, out->now.info.job);
    job_info_free(&found.info);
    return is_sibling                 ? RT_FAIL(error, RT_ERROR_INPUT,
                                                "%s: it holds shard %" PRIu64 "/%" PRIu64
                                                " of this job; give each shard an output of its own",
                                                path, found.info.part.index, part.count)
           : status == RT_ERROR_INPUT ? RT_OK
                                      : status;
}

static rt_status check_folder(const outputs *out, const char *path, rt_error *error) {
    uint64_t count;
    RT_TRY(named_files_count(path, &count, error));
    provenance found;
    bool exists = false;
    char text[DIFFERENCE_TEXT];
    const rt_status status = provenance_read(path, &found, &exists, error);
    const bool is_own =
        status == RT_OK && exists && count <= found.file.size &&
        job_difference(out->now.info.job, out->now.info.part, &found.info, text) == NULL;
    job_info_free(&found.info);
    RT_TRY(status != RT_ERROR_INPUT ? status : RT_OK);
    return count == 0 || is_own
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "%s: it has other files; give a shard an empty folder", path);
}

rt_status restart_check_shard(const outputs *out, rt_error *error) {
    const bool has_begun = out->state_path != NULL && access(out->state_path, F_OK) == 0;
    for (size_t i = 0; out->now.info.part.count > 1 && !has_begun && i < out->now.file_count; i++) {
        struct stat facts;
        if (out->paths[i] != NULL && stat(out->paths[i], &facts) == 0 && S_ISDIR(facts.st_mode)) {
            RT_TRY(check_folder(out, out->paths[i], error));
        }
        const char *spooled = i > 0 && out->state_path != NULL ? spool_path(out->spools[i]) : NULL;
        if (spooled != NULL && stat(spooled, &facts) == 0 && facts.st_size > 0) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s: another shard has begun it; give each shard an output of its own, "
                           "or remove %s",
                           out->paths[i], spooled);
        }
    }
    return RT_OK;
}
