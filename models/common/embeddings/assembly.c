#include "embeddings/assembly.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* The values follow, and then the id and the header with their terminators. */
typedef struct record_head {
    uint64_t length, id_bytes, header_bytes;
} record_head;

void replay_add(const embeddings *all, const embedding *record, buffer *text) {
    const record_head head = {(uint64_t)record->length, strlen(record->id) + 1,
                              strlen(record->header) + 1};
    buffer_add(text, &head, sizeof head);
    buffer_add(text, record->values,
               embedding_offset(all, KIND_COUNT, record->length) * sizeof(float));
    buffer_add(text, record->id, head.id_bytes);
    buffer_add(text, record->header, head.header_bytes);
}

rt_status replay_next(replay *from, embedding *next, rt_error *error) {
    const embeddings *all = from->all;
    const rt_observer *observer = all->observer;
    *next = (embedding){.id = NULL};
    if (observer->progress != NULL &&
        !observer->progress(observer->context, all->records, 0, all->unit)) {
        return RT_FAIL(error, RT_ERROR_CANCELLED, "stopped");
    }
    if (from->count == all->records) {
        return RT_OK;
    }
    from->count++;
    record_head head;
    if (fread(&head, sizeof head, 1, from->written) == 1) {
        const size_t value_bytes =
            embedding_offset(all, KIND_COUNT, (int64_t)head.length) * sizeof(float);
        from->record.size = 0;
        buffer_repeat(&from->record, 0, value_bytes + head.id_bytes + head.header_bytes);
        if (from->record.failed) {
            return RT_FAIL_MEMORY(error);
        }
        if (fread(from->record.data, from->record.size, 1, from->written) == 1) {
            const char *id = from->record.data + value_bytes;
            *next = (embedding){id, id + head.id_bytes, (int64_t)head.length,
                                (const float *)(void *)from->record.data};
            return RT_OK;
        }
    }
    return RT_FAIL(error, RT_ERROR_IO, "%s: cannot read its spool back", from->path);
}

char *part_name(const char *path) {
    char *name;
    return asprintf(&name, "%s.rt-part", path) >= 0 ? name : NULL;
}

rt_status fail_writing(const char *path, rt_error *error) {
    return RT_FAIL(error, RT_ERROR_IO, "%s: cannot write: %s", path,
                   strerror(errno != 0 ? errno : EIO));
}

rt_status part_settle(char *part, const char *path, rt_status status, bool syncs, rt_error *error) {
    if (status == RT_OK && syncs) {
        const int descriptor = open(part, O_RDONLY | O_CLOEXEC);
        if (descriptor < 0 || (fsync(descriptor) != 0 && errno != EINVAL)) {
            status = fail_writing(path, error);
        }
        if (descriptor >= 0) {
            close(descriptor);
        }
    }
    struct stat existing;
    if (status == RT_OK && stat(path, &existing) == 0) {
        chmod(part, existing.st_mode & 0777);
    }
    if (status == RT_OK && rename(part, path) != 0) {
        status = fail_writing(path, error);
    }
    if (status != RT_OK && part != NULL) {
        unlink(part);
    }
    free(part);
    return status;
}
