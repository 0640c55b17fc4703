#include "driver/named_files.h"

#include "driver/paths.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

/* In the spool, the name and then the bytes follow. */
typedef struct piece_head {
    uint64_t name_bytes, bytes;
} piece_head;

/* Files grow in a folder of their own, and then move to the output. */
typedef struct stage {
    const char *output;
    char *path;
    int folder;
} stage;

void named_files_add(buffer *text, const char *name, const void *data, size_t size) {
    buffer_add(text, &(piece_head){strlen(name), size}, sizeof(piece_head));
    buffer_add(text, name, strlen(name));
    buffer_add(text, size > 0 ? data : "", size);
}

typedef rt_status visitor(void *context, const char *name, rt_error *error);

static rt_status visit_files(const char *path, visitor *visit, void *context, rt_error *error) {
    DIR *folder = opendir(path);
    if (folder == NULL) {
        return fail_path(path, "open", error);
    }
    rt_status status = RT_OK;
    for (const struct dirent *entry; status == RT_OK;) {
        errno = 0;
        if ((entry = readdir(folder)) == NULL) {
            status = errno == 0 ? RT_OK : fail_path(path, "read", error);
            break;
        }
        status = entry->d_name[0] != '.' ? visit(context, entry->d_name, error) : RT_OK;
    }
    closedir(folder);
    return status;
}

static rt_status count_file(void *context, const char *name, rt_error *error) {
    (void)name;
    (void)error;
    ++*(uint64_t *)context;
    return RT_OK;
}

rt_status named_files_count(const char *path, uint64_t *count, rt_error *error) {
    *count = 0;
    return visit_files(path, count_file, count, error);
}

typedef struct folder_sum {
    const char *path;
    uint32_t checksum;
} folder_sum;

static rt_status sum_file(void *context, const char *name, rt_error *error) {
    folder_sum *sum = context;
    char *path = path_format("%s/%s", sum->path, name);
    uint32_t own = 0;
    const rt_status status =
        path != NULL ? path_checksum(path, &own, error) : RT_FAIL_MEMORY(error);
    sum->checksum += (uint32_t)crc32_z(own, (const Bytef *)name, strlen(name));
    free(path);
    return status;
}

rt_status named_files_checksum(const char *path, uint32_t *checksum, rt_error *error) {
    folder_sum sum = {path, 0};
    const rt_status status = visit_files(path, sum_file, &sum, error);
    *checksum = sum.checksum;
    return status;
}

static rt_status remove_staged(void *context, const char *name, rt_error *error) {
    const stage *own = context;
    return unlinkat(own->folder, name, 0) == 0 ? RT_OK : fail_writing(own->path, error);
}

static rt_status move_staged(void *context, const char *name, rt_error *error) {
    const stage *own = context;
    char *path = path_format("%s/%s", own->output, name);
    const rt_status status = path == NULL ? RT_FAIL_MEMORY(error)
                             : renameat(own->folder, name, AT_FDCWD, path) == 0
                                 ? RT_OK
                                 : fail_writing(path, error);
    free(path);
    return status;
}

/* Settle it whatever happens. */
static rt_status stage_open(stage *made, const char *output, rt_error *error) {
    const bool exists = access(output, F_OK) == 0;
    *made = (stage){output, exists ? path_format("%s/.rt-part", output) : part_name(output), -1};
    if (made->path == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    if (mkdir(made->path, 0777) == 0 || errno == EEXIST) {
        made->folder = open(made->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);
    }
    return made->folder >= 0 ? visit_files(made->path, remove_staged, made, error)
                             : fail_writing(output, error);
}

static rt_status stage_settle(stage *own, rt_status status, rt_error *error) {
    /* Once, since a sync for each of many small files takes minutes. */
    if (status == RT_OK && syncfs(own->folder) != 0) {
        status = fail_writing(own->output, error);
    }
    if (status == RT_OK && access(own->output, F_OK) == 0) {
        status = visit_files(own->path, move_staged, own, error);
    } else if (status == RT_OK && rename(own->path, own->output) != 0) {
        status = fail_writing(own->output, error);
    }
    if (own->folder >= 0) {
        if (status != RT_OK) {
            visit_files(own->path, remove_staged, own, &(rt_error){RT_OK, ""});
        }
        rmdir(own->path);
        close(own->folder);
    }
    free(own->path);
    return status;
}

static int open_staged(const stage *own, const char *name) {
    return openat(own->folder, name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666);
}

static rt_status close_staged(const stage *own, int file, rt_status status, rt_error *error) {
    return close(file) != 0 && status == RT_OK ? fail_writing(own->output, error) : status;
}

static rt_status write_piece(const stage *own, FILE *written, piece_head head, rt_error *error) {
    char name[NAME_MAX + 1] = "";
    if (head.name_bytes > NAME_MAX || fread(name, head.name_bytes, 1, written) != 1 ||
        name[0] == '.' || strchr(name, '/') != NULL) {
        return RT_FAIL(error, RT_ERROR_INTERNAL, "%s: '%s' is no name for a file in it",
                       own->output, name);
    }
    const int file = open_staged(own, name);
    if (file < 0) {
        return fail_writing(own->output, error);
    }
    char bytes[1 << 16];
    bool is_fine = true;
    for (size_t size; is_fine && head.bytes > 0; head.bytes -= size) {
        size = head.bytes < sizeof bytes ? head.bytes : sizeof bytes;
        is_fine = fread(bytes, size, 1, written) == 1 && write_fully(file, bytes, size);
    }
    return close_staged(own, file, is_fine ? RT_OK : fail_writing(own->output, error), error);
}

static rt_status assemble(void *context, FILE *written, const char *path, rt_error *error) {
    (void)context;
    stage own;
    rt_status status = stage_open(&own, path, error);
    for (piece_head head; status == RT_OK && fread(&head, sizeof head, 1, written) == 1;) {
        status = write_piece(&own, written, head, error);
    }
    if (status == RT_OK && ferror(written)) {
        status = fail_path(path, "read its spool back", error);
    }
    return stage_settle(&own, status, error);
}

driver_file named_files(const char *table) {
    return (driver_file){.format = "folder", .assembly = {.assemble = assemble}, .table = table};
}

typedef struct joiner {
    stage to;
    const char *from, *table;
    uint64_t skipped;
} joiner;

static rt_status join_file(void *context, const char *name, rt_error *error) {
    const joiner *state = context;
    char *from = path_format("%s/%s", state->from, name);
    if (from == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    const uint64_t skipped = strcmp(name, state->table) == 0 ? state->skipped : 0;
    if (strcmp(name, state->table) != 0 && faccessat(state->to.folder, name, F_OK, 0) == 0) {
        free(from);
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: another piece has a file '%s' too", state->from,
                       name);
    }
    const int file = open_staged(&state->to, name);
    const rt_status status =
        file < 0 ? fail_writing(state->to.output, error)
                 : close_staged(&state->to, file,
                                file_append(from, skipped, file, state->to.output, error), error);
    free(from);
    return status;
}

rt_status named_files_join(const char *const *folders, size_t count, const char *table,
                           uint64_t header_bytes, const char *path, rt_error *error) {
    joiner state = {.table = table};
    rt_status status = stage_open(&state.to, path, error);
    for (size_t i = 0; status == RT_OK && i < count; i++) {
        state.from = folders[i];
        state.skipped = i > 0 ? header_bytes : 0;
        status = visit_files(folders[i], join_file, &state, error);
    }
    return stage_settle(&state.to, status, error);
}
