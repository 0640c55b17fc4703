#include "driver/named_files.h"

#include "driver/paths.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>
#include <zlib.h>

/* In the spool, the name and then the bytes follow. */
typedef struct piece_head {
    uint64_t name_bytes, bytes;
} piece_head;

void named_files_add(buffer *text, const char *name, const void *data, size_t size) {
    buffer_add(text, &(piece_head){strlen(name), size}, sizeof(piece_head));
    buffer_add(text, name, strlen(name));
    buffer_add(text, size > 0 ? data : "", size);
}

rt_status named_files_visit(const char *path, named_files_visitor *visit, void *context,
                            rt_error *error) {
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
        char file[PATH_MAX + NAME_MAX + 2];
        snprintf(file, sizeof file, "%s/%s", path, entry->d_name);
        status = entry->d_name[0] != '.' ? visit(context, entry->d_name, file, error) : RT_OK;
    }
    closedir(folder);
    return status;
}

static rt_status count_file(void *context, const char *name, const char *path, rt_error *error) {
    (void)path;
    (void)name;
    (void)error;
    ++*(uint64_t *)context;
    return RT_OK;
}

rt_status named_files_count(const char *path, uint64_t *count, rt_error *error) {
    *count = 0;
    return named_files_visit(path, count_file, count, error);
}

static rt_status sum_file(void *sum, const char *name, const char *path, rt_error *error) {
    uint32_t checksum;
    RT_TRY(path_checksum(path, &checksum, error));
    *(uint32_t *)sum += (uint32_t)crc32_z(checksum, (const Bytef *)name, strlen(name));
    return RT_OK;
}

rt_status named_files_checksum(const char *path, uint32_t *checksum, rt_error *error) {
    *checksum = 0;
    return named_files_visit(path, sum_file, checksum, error);
}

static int open_in(const char *folder, const char *name, int flags) {
    char path[PATH_MAX + NAME_MAX + 2];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW | flags, 0666);
}

static rt_status close_in(const char *folder, int file, rt_status status, rt_error *error) {
    return close(file) != 0 && status == RT_OK ? fail_writing(folder, error) : status;
}

static rt_status write_piece(const char *folder, FILE *written, piece_head head, rt_error *error) {
    char name[NAME_MAX + 1] = "";
    if (head.name_bytes > NAME_MAX || fread(name, head.name_bytes, 1, written) != 1 ||
        name[0] == '.' || strchr(name, '/') != NULL) {
        return RT_FAIL(error, RT_ERROR_INTERNAL, "%s: '%s' is no name for a file in it", folder,
                       name);
    }
    const int file = open_in(folder, name, 0);
    if (file < 0) {
        return fail_writing(folder, error);
    }
    char bytes[1 << 16];
    bool is_fine = true;
    for (size_t size; is_fine && head.bytes > 0; head.bytes -= size) {
        size = head.bytes < sizeof bytes ? head.bytes : sizeof bytes;
        is_fine = fread(bytes, size, 1, written) == 1 && write_fully(file, bytes, size);
    }
    return close_in(folder, file, is_fine ? RT_OK : fail_writing(folder, error), error);
}

rt_status named_files_assemble(void *context, FILE *written, const char *path, rt_error *error) {
    (void)context;
    for (piece_head head; fread(&head, sizeof head, 1, written) == 1;) {
        RT_TRY(write_piece(path, written, head, error));
    }
    return ferror(written) ? fail_path(path, "read its spool back", error) : RT_OK;
}

typedef struct joiner {
    const char *to, *from, *table;
    uint64_t skipped;
} joiner;

static rt_status join_file(void *context, const char *name, const char *path, rt_error *error) {
    const joiner *state = context;
    const bool is_table = strcmp(name, state->table) == 0;
    const int file = open_in(state->to, name, is_table ? 0 : O_EXCL);
    if (file < 0) {
        return errno == EEXIST ? RT_FAIL(error, RT_ERROR_INPUT,
                                         "%s: another piece has a file '%s' too", state->from, name)
                               : fail_writing(state->to, error);
    }
    return close_in(state->to, file,
                    file_append(path, is_table ? state->skipped : 0, file, state->to, error),
                    error);
}

rt_status named_files_join(const char *const *folders, size_t count, const char *table,
                           uint64_t header_bytes, const char *path, rt_error *error) {
    for (size_t i = 0; i < count; i++) {
        joiner state = {path, folders[i], table, i > 0 ? header_bytes : 0};
        RT_TRY(named_files_visit(folders[i], join_file, &state, error));
    }
    return RT_OK;
}
