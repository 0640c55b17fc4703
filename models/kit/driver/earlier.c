#include "driver/derived.h"
#include "driver/identity.h"
#include "driver/named_files.h"
#include "driver/outputs.h"
#include "driver/paths.h"

#include <inttypes.h>
#include <unistd.h>

/* NULL if the files are of one kind. */
static const char *file_difference(const file_facts *own, const file_facts *other,
                                   char text[DIFFERENCE_TEXT]) {
    if (strcmp(own->format, other->format) != 0) {
        snprintf(text, DIFFERENCE_TEXT, "its format is %s, not %s", other->format, own->format);
        return text;
    }
    return strcmp(own->part, other->part) != 0 || own->is_assembled != other->is_assembled ||
                   own->is_compressed != other->is_compressed
               ? "it has other outputs"
               : NULL;
}

static const char *job_difference(json_t *job, shard part, const account *other,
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

static rt_status check_same_job(const outputs *all, const resume_state *found, rt_error *error) {
    char text[DIFFERENCE_TEXT];
    const resume_state *own = &all->now;
    const char *difference = job_difference(own->of.job, own->of.part, &found->of, text);
    if (difference == NULL && own->file_count != found->file_count) {
        difference = "it has other outputs";
    }
    for (size_t i = 0; difference == NULL && i < own->file_count; i++) {
        difference = file_difference(&own->files[i], &found->files[i], text);
    }
    return difference == NULL
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "%s: cannot resume, as the unfinished run is of another job: %s",
                         all->paths[0], difference);
}

/* A run may have been killed between two of its renames. */
static rt_status check_spools(outputs *all, const resume_state *found, rt_error *error) {
    for (size_t i = 0; i < found->file_count; i++) {
        const file_facts *file = &found->files[i];
        if (spool_reaches(all->spools[i],
                          &(spool_mark){.bytes = file->size, .checksum = file->checksum})) {
            continue;
        }
        RT_TRY(found->is_complete && !file->is_assembled
                   ? receipt_fits(all->paths[i], file, true, &all->is_published[i], error)
                   : RT_OK);
        if (!all->is_published[i]) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s: cannot resume, as it is missing or damaged; remove %s to start "
                           "afresh",
                           spool_path(all->spools[i]), all->state_path);
        }
    }
    return RT_OK;
}

rt_status earlier_take_state(outputs *all, bool *exists, rt_error *error) {
    resume_state found;
    rt_status status = resume_state_read(all->state_path, &all->saved, &found, exists, error);
    if (status == RT_OK && *exists && (status = check_same_job(all, &found, error)) == RT_OK &&
        (status = check_spools(all, &found, error)) == RT_OK &&
        (status = identity_vouch(all->now.of.job, &found.of, error)) == RT_OK) {
        /* The paths and the version are the latest run's. */
        json_t *paths = found.of.paths;
        found.of.paths = all->now.of.paths;
        all->now.of.paths = paths;
        memcpy(found.of.version, all->now.of.version, sizeof found.of.version);
        /* With no record done, the headers are written anew. */
        for (size_t i = 0; found.of.done == 0 && !found.is_complete && i < found.file_count; i++) {
            found.files[i].header_bytes = all->now.files[i].header_bytes;
        }
        const resume_state fresh = all->now;
        all->now = found;
        found = fresh;
    }
    account_free(&found.of);
    return status;
}

/* A receipt counts only while its output is there. */
static rt_status read_receipt(const char *path, receipt *found, bool *holds, rt_error *error) {
    RT_TRY(receipt_read(path, found, holds, error));
    const bool lists_files = *holds && found->of.writers != NULL && path_is_folder(path);
    RT_TRY(*holds ? receipt_fits(path, &found->file, false, holds, error) : RT_OK);
    /* Files that were added to a folder make no difference. */
    return lists_files && !*holds ? derived_folder_is_whole(path, found->of.writers, holds, error)
                                  : RT_OK;
}

/* Whether the output is as it was written, by its checksums. */
static rt_status is_unchanged(const char *path, const receipt *found, bool *is, rt_error *error) {
    if (found->of.writers != NULL) {
        return derived_folder_is_whole(path, found->of.writers, is, error);
    }
    RT_TRY(receipt_fits(path, &found->file, true, is, error));
    return *is ? receipt_fits_ids(path, &found->file, is, error) : RT_OK;
}

rt_status earlier_is_finished(const outputs *all, const char *const *paths, shard part, bool *is,
                              rt_error *error) {
    *is = true;
    for (size_t i = 0; i < all->now.file_count; i++) {
        receipt found;
        bool holds = false;
        char text[DIFFERENCE_TEXT];
        const char *difference = NULL;
        rt_status status = read_receipt(paths[i], &found, &holds, error);
        if (status == RT_OK && holds &&
            (difference = job_difference(all->now.of.job, part, &found.of, text)) == NULL) {
            difference = file_difference(&all->now.files[i], &found.file, text);
            holds = found.of.failed == 0;
            status = holds && *is ? is_unchanged(paths[i], &found, &holds, error) : RT_OK;
        }
        account_free(&found.of);
        RT_TRY(status);
        if (difference != NULL) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s: cannot resume, as it is the result of another job: %s; leave out "
                           "--resume to replace it",
                           paths[i], difference);
        }
        *is = *is && holds;
    }
    return RT_OK;
}

bool earlier_kept_name(const spool *output, char name[PATH_MAX]) {
    return snprintf(name, PATH_MAX, "%s.rt-spool.kept", spool_final_path(output)) < PATH_MAX;
}

static rt_status find_earlier_text(outputs *all, const receipt *found, rt_error *error) {
    char kept[PATH_MAX];
    bool is_sound = false;
    if (!found->file.is_assembled) {
        RT_TRY(receipt_fits(all->paths[0], &found->file, true, &is_sound, error));
    } else if (earlier_kept_name(all->spools[0], kept) && access(kept, R_OK) == 0) {
        uint32_t checksum;
        RT_TRY(path_checksum(kept, &checksum, error));
        is_sound = checksum == found->of.spool_checksum;
    }
    all->earlier_text = is_sound ? strdup(found->file.is_assembled ? kept : all->paths[0]) : NULL;
    return is_sound && all->earlier_text == NULL ? RT_FAIL_MEMORY(error) : RT_OK;
}

rt_status earlier_take_missing(outputs *all, rt_error *error) {
    receipt found;
    bool holds = false;
    rt_status status = read_receipt(all->paths[0], &found, &holds, error);
    if (status == RT_OK && holds && all->now.file_count == 1 && account_lists_missing(&found.of)) {
        status = find_earlier_text(all, &found, error);
    }
    if (all->earlier_text != NULL) {
        account *own = &all->now.of;
        all->to_refill = json_incref(found.of.missing);
        json_decref(own->runs);
        own->runs = json_incref(found.of.runs);
        own->part = found.of.part;
        own->done = all->saved_records = found.of.done - found.of.failed;
        own->gaps = found.of.gaps;
        own->skipped = found.of.skipped;
        all->now.files[0].header_bytes = found.file.header_bytes;
        rt_say(all->job->observer, RT_NOTE, "%s: computing the %" PRIu64 " of its %s that it lacks",
               all->paths[0], found.of.failed, own->unit);
    }
    account_free(&found.of);
    return status;
}

rt_status earlier_check_state(const char *state_path, const rt_observer *observer,
                              rt_error *error) {
    enum { MOST_SECONDS_LOST = 600 };
    buffer content = {0};
    resume_state found;
    bool exists = false;
    const rt_status status = resume_state_read(state_path, &content, &found, &exists, error);
    const bool has_work = status == RT_OK && exists && found.of.done > 0;
    const double seconds = has_work ? account_seconds(&found.of) : 0;
    account_free(&found.of);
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
               found.of.done, found.of.unit);
    }
    return status == RT_ERROR_INPUT ? RT_OK : status;
}

rt_status earlier_make_way(const char *path, spool_assembly assembly, const rt_observer *observer,
                           rt_error *error) {
    char *state_path;
    RT_TRY(resume_state_name(path, assembly, &state_path, error));
    const rt_status status = earlier_check_state(state_path, observer, error);
    if (status == RT_OK) {
        unlink(state_path);
    }
    free(state_path);
    return status;
}

rt_status earlier_check_output(const outputs *all, const char *path, shard part, rt_error *error) {
    if (part.count == 1) {
        return RT_OK;
    }
    receipt found;
    bool holds = false;
    const rt_status status = read_receipt(path, &found, &holds, error);
    const bool is_sibling = status == RT_OK && holds && found.of.part.count == part.count &&
                            found.of.part.index != part.index &&
                            json_equal(found.of.job, all->now.of.job);
    account_free(&found.of);
    return is_sibling                 ? RT_FAIL(error, RT_ERROR_INPUT,
                                                "%s: it holds shard %" PRIu64 "/%" PRIu64
                                                " of this job; give each shard an output of its own",
                                                path, found.of.part.index, part.count)
           : status == RT_ERROR_INPUT ? RT_OK
                                      : status;
}

static rt_status check_folder(const outputs *all, const char *path, rt_error *error) {
    uint64_t count;
    RT_TRY(named_files_count(path, &count, error));
    receipt found;
    bool exists = false;
    char text[DIFFERENCE_TEXT];
    const rt_status status = receipt_read(path, &found, &exists, error);
    const bool is_own = status == RT_OK && exists && count <= found.file.size &&
                        job_difference(all->now.of.job, all->now.of.part, &found.of, text) == NULL;
    account_free(&found.of);
    RT_TRY(status != RT_ERROR_INPUT ? status : RT_OK);
    return count == 0 || is_own
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "%s: it has other files; give a shard an empty folder", path);
}

rt_status earlier_check_shard(const outputs *all, rt_error *error) {
    const bool has_begun = all->state_path != NULL && access(all->state_path, F_OK) == 0;
    for (size_t i = 0; all->now.of.part.count > 1 && !has_begun && i < all->now.file_count; i++) {
        struct stat facts;
        if (all->paths[i] != NULL && stat(all->paths[i], &facts) == 0 && S_ISDIR(facts.st_mode)) {
            RT_TRY(check_folder(all, all->paths[i], error));
        }
        const char *spooled = i > 0 && all->state_path != NULL ? spool_path(all->spools[i]) : NULL;
        if (spooled != NULL && stat(spooled, &facts) == 0 && facts.st_size > 0) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s: another shard has begun it; give each shard an output of its own, "
                           "or remove %s",
                           all->paths[i], spooled);
        }
    }
    return RT_OK;
}
