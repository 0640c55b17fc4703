/* esm-extract's folder: for each record, a file such as torch.save writes. That is a zip file with
 * a pickle of a dictionary, and a member for each tensor's numbers. */
#include "formats/names.h"
#include "results/writers.h"

#include <zip.h>

/* Pickle's opcodes, of protocol 2 */
#define MARK "("
#define TUPLE "t"
#define EMPTY_TUPLE ")"
#define EMPTY_DICT "}"
#define SET_ITEM "s"
#define GLOBAL "c"
#define REDUCE "R"
#define PERSISTENT_ID "Q"
#define NEW_FALSE "\x89"
#define STOP "."

typedef struct archive {
    zipFile zip;
    buffer pickle;
    int32_t tensors;
    bool failed;
} archive;

static void add_member(archive *to, const char *name, const void *data, size_t size) {
    enum { PIECE = 1 << 30 };
    const zip_fileinfo facts = {.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
    to->failed = to->failed || zipOpenNewFileInZip64(to->zip, name, &facts, NULL, 0, NULL, 0, NULL,
                                                     0, 0, size >= UINT32_MAX) != ZIP_OK;
    for (size_t done = 0; !to->failed && done < size; done += PIECE) {
        to->failed =
            zipWriteInFileInZip(to->zip, (const char *)data + done,
                                (unsigned)(size - done < PIECE ? size - done : PIECE)) != ZIP_OK;
    }
    to->failed = to->failed || zipCloseFileInZip(to->zip) != ZIP_OK;
}

static void put_codes(archive *to, const char *codes) {
    buffer_add(&to->pickle, codes, strlen(codes));
}

static void put_integer(archive *to, int64_t value) {
    put_codes(to, "\x8A\x08");
    buffer_add(&to->pickle, &value, sizeof value);
}

static void put_text(archive *to, const char *text) {
    const uint32_t size = (uint32_t)strlen(text);
    put_codes(to, "X");
    buffer_add(&to->pickle, &size, sizeof size);
    put_codes(to, text);
}

/* `rows` 0 makes a vector. */
static void put_tensor(archive *to, int64_t rows, int64_t columns, const float *values) {
    const int64_t count = (rows > 0 ? rows : 1) * columns;
    char member[32];
    snprintf(member, sizeof member, "archive/data/%d", to->tensors++);
    add_member(to, member, values, (size_t)count * sizeof *values);

    put_codes(to, GLOBAL "torch._utils\n_rebuild_tensor_v2\n" MARK MARK);
    put_text(to, "storage");
    put_codes(to, GLOBAL "torch\nFloatStorage\n");
    put_text(to, strrchr(member, '/') + 1);
    put_text(to, "cpu");
    put_integer(to, count);
    put_codes(to, TUPLE PERSISTENT_ID);
    put_integer(to, 0);
    const int64_t extents_and_strides[][2] = {{rows, columns}, {columns, 1}};
    for (size_t i = 0; i < 2; i++) {
        put_codes(to, MARK);
        for (size_t axis = rows > 0 ? 0 : 1; axis < 2; axis++) {
            put_integer(to, extents_and_strides[i][axis]);
        }
        put_codes(to, TUPLE);
    }
    put_codes(to, NEW_FALSE GLOBAL "collections\nOrderedDict\n" EMPTY_TUPLE REDUCE TUPLE REDUCE);
}

static void put_kind(archive *to, const embeddings *layout, embedding_kind kind,
                     const embedding *next) {
    static const char *const keys[KIND_COUNT] = {"mean_representations", "representations",
                                                 "bos_representations", "contacts"};
    const float *values = next->values + embedding_offset(layout, kind, next->length);
    const int64_t rows = kind == KIND_PER_TOKEN ? next->length : 0;
    put_text(to, keys[kind]);
    if (kind == KIND_CONTACTS) {
        put_tensor(to, next->length, next->length, values);
    } else {
        put_codes(to, EMPTY_DICT);
        for (int32_t i = 0; i < layout->layer_count; i++) {
            put_integer(to, layout->layers[i]);
            put_tensor(to, rows, layout->width, values + i * (rows > 0 ? rows : 1) * layout->width);
            put_codes(to, SET_ITEM);
        }
    }
    put_codes(to, SET_ITEM);
}

static void put_record(archive *to, const embeddings *layout, const embedding *next) {
    put_codes(to, "\x80\x02" EMPTY_DICT);
    put_text(to, "label");
    put_text(to, next->id);
    put_codes(to, SET_ITEM);
    put_text(to, "header");
    put_text(to, next->header);
    put_codes(to, SET_ITEM);
    for (embedding_kind kind = 0; kind < KIND_COUNT; kind++) {
        if (has_kind(layout, kind)) {
            put_kind(to, layout, kind, next);
        }
    }
    put_codes(to, STOP);
    add_member(to, "archive/data.pkl", to->pickle.data, to->pickle.size);
    add_member(to, "archive/byteorder", "little", strlen("little"));
    add_member(to, "archive/version", "3\n", 2);
}

static rt_status write_record(const replay *from, const embedding *next, rt_error *error) {
    buffer path = {0};
    buffer_print(&path, "%s/", from->path);
    buffer_add_key(&path, next->id);
    buffer_add(&path, ".pt", sizeof ".pt");
    rt_status status = path.failed ? RT_FAIL_MEMORY(error) : RT_OK;
    if (status == RT_OK) {
        archive to = {.zip = zipOpen64(path.data, APPEND_STATUS_CREATE)};
        if (to.zip != NULL) {
            put_record(&to, from->out->file->embeddings, next);
        }
        if (to.zip == NULL || zipClose(to.zip, NULL) != ZIP_OK || to.failed || to.pickle.failed) {
            status = fail_writing(path.data, error);
        }
        buffer_free(&to.pickle);
    }
    buffer_free(&path);
    return status;
}

rt_status write_torch_folder(replay *from, rt_error *error) {
    for (;;) {
        embedding next;
        RT_TRY(embeddings_replay(from, from->out->file->embeddings, &next, error));
        if (next.id == NULL) {
            return RT_OK;
        }
        RT_TRY(write_record(from, &next, error));
    }
}
