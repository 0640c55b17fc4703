#include "driver/publish.h"

#include "driver/derived.h"
#include "driver/named_files.h"
#include "driver/paths.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

/* A folder's files grow in a folder of their own, the stage. None moves to the output before all
 * are whole and allowed to, and the moves heed no request to stop. */

static rt_status remove_file(void *context, const char *name, const char *path, rt_error *error) {
    (void)context;
    (void)name;
    return unlink(path) == 0 ? RT_OK : fail_writing(path, error);
}

static rt_status take_file(void *claim, const char *name, const char *path, rt_error *error) {
    RT_TRY(claim_check(claim, name, path, error));
    return claim_take(claim, name, path, error);
}

static rt_status move_file(void *context, const char *name, const char *staged, rt_error *error) {
    char *path = path_format("%s/%s", ((const folder_claim *)context)->path, name);
    if (path == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    const rt_status status = path_replace(staged, path, error);
    free(path);
    return status;
}

/* Jobs that share the folder take turns, where the file system has locks. */
static rt_status lock_folder(const char *path, int *descriptor, rt_error *error) {
    *descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return *descriptor >= 0 && (flock(*descriptor, LOCK_EX) == 0 || errno != EINTR)
               ? RT_OK
               : fail_writing(path, error);
}

/* Renames the stage if there is no folder yet. Then the stage's lock is the folder's. */
static rt_status rename_stage(const char *stage, const char *path, bool *is_renamed,
                              rt_error *error) {
    *is_renamed = rename(stage, path) == 0;
    return *is_renamed || errno == ENOTEMPTY || errno == EEXIST ? RT_OK : fail_writing(path, error);
}

/* *is_done is false if another job made the folder first. */
static rt_status put_in_place(const char *stage, const char *path, account of, file_facts file,
                              bool *is_done, rt_error *error) {
    const bool exists = access(path, F_OK) == 0;
    int lock;
    folder_claim claim = {.path = path};
    rt_status status = lock_folder(exists ? path : stage, &lock, error);
    /* Once, since a sync for each of many small files takes minutes. */
    status = status == RT_OK && syncfs(lock) != 0 ? fail_writing(path, error) : status;
    status = status == RT_OK ? claim_open(&claim, path, file.table, &of, error) : status;
    status = status == RT_OK ? named_files_visit(stage, take_file, &claim, error) : status;
    status = status == RT_OK ? claim_check_rows(&claim, error) : status;
    of.writers = status == RT_OK ? claim_writers(&claim) : NULL;
    status = status == RT_OK && of.writers == NULL ? RT_FAIL_MEMORY(error) : status;
    *is_done = true;
    if (status == RT_OK) {
        status = exists ? named_files_visit(stage, move_file, &claim, error)
                        : rename_stage(stage, path, is_done, error);
    }
    status = status == RT_OK && *is_done ? receipt_write(path, &of, file, error) : status;
    json_decref(of.writers);
    claim_close(&claim);
    if (lock >= 0) {
        close(lock);
    }
    return status;
}

static rt_status fill_and_move(spool *from, const char *stage, const account *of, file_facts file,
                               rt_error *error) {
    if (mkdir(stage, 0777) != 0 && errno != EEXIST) {
        return fail_writing(spool_final_path(from), error);
    }
    RT_TRY(named_files_visit(stage, remove_file, NULL, error));
    RT_TRY(spool_assemble(from, stage, error));
    bool is_done;
    RT_TRY(put_in_place(stage, spool_final_path(from), *of, file, &is_done, error));
    return is_done ? RT_OK
                   : put_in_place(stage, spool_final_path(from), *of, file, &is_done, error);
}

static rt_status publish_folder(spool *from, const account *of, file_facts file, rt_error *error) {
    char *stage = part_name(spool_path(from));
    if (stage == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    struct stat facts;
    const bool is_link = lstat(stage, &facts) == 0 && S_ISLNK(facts.st_mode);
    const rt_status status = is_link && unlink(stage) != 0
                                 ? fail_writing(stage, error)
                                 : fill_and_move(from, stage, of, file, error);
    if (status != RT_OK && !is_link) {
        named_files_visit(stage, remove_file, NULL, &(rt_error){RT_OK, ""});
    }
    rmdir(stage);
    free(stage);
    return status;
}

/* No provenance file is left beside a file that it does not describe. An id list is checked against
 * the old one, so its writer removes that. */
rt_status publish_output(spool *from, const char *path, const account *of, file_facts file,
                         rt_error *error) {
    if (of != NULL && file_is_folder(&file)) {
        return publish_folder(from, of, file, error);
    }
    RT_TRY(file_has_ids(&file) ? RT_OK : receipt_remove(path, error));
    RT_TRY(spool_publish(from, error));
    return of != NULL ? receipt_write(path, of, file, error) : RT_OK;
}
