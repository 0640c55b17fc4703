/* The options of `embed`, the layout of a record's values, and their form in a spool. */
#include "results/writers.h"

#include <inttypes.h>

const char *const embedding_kind_names[KIND_COUNT] = {"mean", "per_tok", "bos", "contacts"};

const rt_option embeddings_include = RT_OPTION(
    "include", .type = RT_OPTION_LIST, .placeholder = "KIND[,KIND...]", .fallback = "mean",
    .words = "mean|per_tok|bos|contacts", .help = "any of mean, per_tok, bos and contacts");
const rt_option embeddings_format = RT_OPTION(
    "format", .type = RT_OPTION_WORD, .fallback = "auto", .words = "auto|tsv|csv|h5|npy|pt",
    .help = "auto goes by the output's name; pt is a folder with a file for each record");

rt_status embeddings_read_layers(rt_setting list, int64_t last, int32_t *layers, int32_t *count,
                                 rt_error *error) {
    memset(layers, 0, (size_t)(last + 1) * sizeof *layers);
    for (int64_t layer; rt_list_next(&list.text, &layer);) {
        if (layer > last || layer < -last - 1) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s: there is no layer %" PRId64 "; this model has 0 to %" PRId64,
                           list.origin, layer, last);
        }
        layers[layer < 0 ? layer + last + 1 : layer] = 1;
    }
    *count = 0;
    for (int32_t layer = 0; layer <= last; layer++) {
        if (layers[layer] != 0) {
            layers[(*count)++] = layer;
        }
    }
    return RT_OK;
}

size_t embedding_offset(const embeddings *layout, embedding_kind kind, int64_t length) {
    const int64_t row = layout->layer_count * layout->width;
    const int64_t counts[KIND_COUNT] = {row, row * length, row, length * length};
    int64_t offset = 0;
    for (embedding_kind before = 0; before < kind; before++) {
        offset += has_kind(layout, before) ? counts[before] : 0;
    }
    return (size_t)offset;
}

/* The values follow, and then the id and the header with their terminators. */
typedef struct record_head {
    uint64_t length, id_bytes, header_bytes;
} record_head;

void embeddings_spool(const embeddings *layout, const embedding *next, buffer *text) {
    const record_head head = {(uint64_t)next->length, strlen(next->id) + 1,
                              strlen(next->header) + 1};
    buffer_add(text, &head, sizeof head);
    buffer_add(text, next->values,
               embedding_offset(layout, KIND_COUNT, next->length) * sizeof(float));
    buffer_add(text, next->id, head.id_bytes);
    buffer_add(text, next->header, head.header_bytes);
}

rt_status report_assembled(const rt_observer *observer, uint64_t count, rt_error *error) {
    return observer->progress == NULL ||
                   observer->progress(observer->context, count, 0, "records put in place")
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_CANCELLED, "stopped");
}

rt_status replay_advance(replay *from, bool *end, rt_error *error) {
    *end = ungetc(getc(from->written), from->written) == EOF && feof(from->written);
    return report_assembled(from->out->observer, from->count++, error);
}

rt_status replay_read(const replay *from, size_t size, buffer *to, rt_error *error) {
    buffer_repeat(to, 0, size);
    RT_TRY(to->failed ? RT_FAIL_MEMORY(error) : RT_OK);
    return fread(to->data + to->size - size, 1, size, from->written) == size
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_IO, "%s: cannot read its spool back", from->path);
}

rt_status embeddings_replay(replay *from, const embeddings *layout, embedding *next,
                            rt_error *error) {
    bool end;
    *next = (embedding){.id = NULL};
    RT_TRY(replay_advance(from, &end, error));
    if (end) {
        return RT_OK;
    }
    record_head head;
    from->bytes.size = 0;
    RT_TRY(replay_read(from, sizeof head, &from->bytes, error));
    memcpy(&head, from->bytes.data, sizeof head);
    const size_t value_bytes =
        embedding_offset(layout, KIND_COUNT, (int64_t)head.length) * sizeof(float);
    from->bytes.size = 0;
    RT_TRY(replay_read(from, value_bytes + head.id_bytes + head.header_bytes, &from->bytes, error));
    const char *id = from->bytes.data + value_bytes;
    *next = (embedding){id, id + head.id_bytes, (int64_t)head.length,
                        (const float *)(void *)from->bytes.data};
    return RT_OK;
}
