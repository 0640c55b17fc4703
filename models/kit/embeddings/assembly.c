#include "embeddings/assembly.h"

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

rt_status report_assembled(const rt_observer *observer, uint64_t count, rt_error *error) {
    return observer->progress == NULL ||
                   observer->progress(observer->context, count, 0, "records put in place")
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_CANCELLED, "stopped");
}

rt_status replay_next(replay *from, embedding *next, rt_error *error) {
    const embeddings *all = from->all;
    *next = (embedding){.id = NULL};
    RT_TRY(report_assembled(all->observer, from->count++, error));
    record_head head;
    const size_t found = fread(&head, 1, sizeof head, from->written);
    if (found == 0 && feof(from->written)) {
        return RT_OK;
    }
    if (found == sizeof head) {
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
