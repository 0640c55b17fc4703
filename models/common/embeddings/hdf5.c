/* HDF5, with a dataset at /ID. Several kinds add /KIND to that path, and several layers /LAYER. */
#include "embeddings/assembly.h"
#include "formats/names.h"

#include <errno.h>
#include <hdf5.h>
#include <pthread.h>

enum { FORMAT_VERSION = 1 };

/* A failure is sticky, and the library refuses a handle that is not valid. */
typedef struct writer {
    const embeddings *all;
    hid_t file, links, groups, datasets;
    bool failed;
    int code; /* errno at the first failure */
} writer;

static hid_t checked(writer *to, hid_t result) {
    if (result < 0 && !to->failed) {
        to->failed = true;
        to->code = errno;
    }
    return result;
}

/* `count` 0 makes a scalar. */
static void add_attribute(writer *to, hid_t object, const char *name, hid_t type, hsize_t count,
                          const void *value) {
    const hid_t space =
        checked(to, count > 0 ? H5Screate_simple(1, &count, NULL) : H5Screate(H5S_SCALAR));
    const hid_t attribute =
        checked(to, H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT));
    checked(to, H5Awrite(attribute, type, value));
    checked(to, H5Aclose(attribute));
    H5Sclose(space);
}

static void add_text(writer *to, hid_t object, const char *name, const char *text) {
    const hid_t type = checked(to, H5Tcopy(H5T_C_S1));
    checked(to, H5Tset_size(type, H5T_VARIABLE));
    checked(to, H5Tset_cset(type, H5T_CSET_UTF8));
    add_attribute(to, object, name, type, 0, &text);
    H5Tclose(type);
}

static hid_t add_group(writer *to, hid_t parent, const char *name) {
    return checked(to, H5Gcreate2(parent, name, to->links, to->groups, H5P_DEFAULT));
}

/* `rows` 0 makes a vector. */
static hid_t add_array(writer *to, hid_t parent, const char *name, int64_t rows, int64_t columns,
                       const float *values) {
    const hsize_t extents[] = {(hsize_t)rows, (hsize_t)columns};
    const hid_t space =
        checked(to, H5Screate_simple(rows > 0 ? 2 : 1, extents + (rows == 0), NULL));
    const hid_t dataset = checked(
        to, H5Dcreate2(parent, name, H5T_IEEE_F32LE, space, to->links, to->datasets, H5P_DEFAULT));
    checked(to, H5Dwrite(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
    H5Sclose(space);
    return dataset;
}

static hid_t add_kind(writer *to, hid_t parent, const char *name, embedding_kind kind,
                      const embedding *record) {
    const embeddings *all = to->all;
    const float *values = record->values + embedding_offset(all, kind, record->length);
    const int64_t rows = kind == KIND_PER_TOKEN || kind == KIND_CONTACTS ? record->length : 0;
    if (kind == KIND_CONTACTS || all->layer_count == 1) {
        return add_array(to, parent, name, rows, kind == KIND_CONTACTS ? rows : all->width, values);
    }
    const hid_t group = add_group(to, parent, name);
    for (int32_t i = 0; i < all->layer_count; i++, values += (rows > 0 ? rows : 1) * all->width) {
        char layer[16];
        snprintf(layer, sizeof layer, "%d", all->layers[i]);
        checked(to, H5Oclose(add_array(to, group, layer, rows, all->width, values)));
    }
    return group;
}

static void add_record(writer *to, const char *key, const embedding *record) {
    static const char *const names[KIND_COUNT] = {"mean", "per_tok", "bos", "contacts"};
    const bool has_one_kind = (to->all->kinds & (to->all->kinds - 1)) == 0;
    hid_t object = has_one_kind ? H5I_INVALID_HID : add_group(to, to->file, key);
    for (embedding_kind kind = 0; kind < KIND_COUNT; kind++) {
        if (has_kind(to->all, kind) && has_one_kind) {
            object = add_kind(to, to->file, key, kind, record);
        } else if (has_kind(to->all, kind)) {
            checked(to, H5Oclose(add_kind(to, object, names[kind], kind, record)));
        }
    }
    add_text(to, object, "id", record->id);
    add_text(to, object, "header", record->header);
    checked(to, H5Oclose(object));
}

/* With no times in it, equal results give equal files. The format of HDF5 1.8 keeps the names on
 * disk and in their order. Nobody else knows the file yet, and cluster file systems often lack
 * locks.
 */
static void create_file(writer *to, const char *path) {
    const hid_t creation = checked(to, H5Pcreate(H5P_FILE_CREATE));
    const hid_t access = checked(to, H5Pcreate(H5P_FILE_ACCESS));
    to->links = checked(to, H5Pcreate(H5P_LINK_CREATE));
    to->groups = checked(to, H5Pcreate(H5P_GROUP_CREATE));
    to->datasets = checked(to, H5Pcreate(H5P_DATASET_CREATE));
    checked(to, H5Pset_obj_track_times(creation, false));
    checked(to, H5Pset_obj_track_times(to->groups, false));
    checked(to, H5Pset_obj_track_times(to->datasets, false));
    checked(to,
            H5Pset_link_creation_order(creation, H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED));
    checked(to, H5Pset_char_encoding(to->links, H5T_CSET_UTF8));
    checked(to, H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18));
    checked(to, H5Pset_file_locking(access, false, true));
    to->file = checked(to, H5Fcreate(path, H5F_ACC_TRUNC, creation, access));
    H5Pclose(creation);
    H5Pclose(access);
    add_attribute(to, to->file, "rt_format_version", H5T_NATIVE_INT32, 0,
                  &(int32_t){FORMAT_VERSION});
    add_attribute(to, to->file, "layers", H5T_NATIVE_INT32, (hsize_t)to->all->layer_count,
                  to->all->layers);
}

static rt_status write_file(replay *from, const char *path, rt_error *error) {
    writer to = {.all = from->all};
    buffer key = {0};
    errno = 0;
    create_file(&to, path);
    rt_status status = RT_OK;
    embedding record;
    while (!to.failed && (status = replay_next(from, &record, error)) == RT_OK &&
           record.id != NULL) {
        key.size = 0;
        buffer_add_key(&key, record.id);
        buffer_add(&key, "", 1);
        if (key.failed) {
            status = RT_FAIL_MEMORY(error);
            break;
        }
        add_record(&to, key.data, &record);
    }
    buffer_free(&key);
    H5Pclose(to.links);
    H5Pclose(to.groups);
    H5Pclose(to.datasets);
    checked(&to, H5Fclose(to.file));
    errno = to.code;
    return status == RT_OK && to.failed ? fail_writing(from->path, error) : status;
}

rt_status write_hdf5(replay *from, rt_error *error) {
    /* Most builds of the library take one thread at a time. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    char *part = part_name(from->path);
    if (part == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    rt_status status;
    pthread_mutex_lock(&lock);
    /* Its clean-up at exit crashes on a file that it could not close, as on a full disk. */
    H5dont_atexit();
    H5E_BEGIN_TRY { status = write_file(from, part, error); }
    H5E_END_TRY
    pthread_mutex_unlock(&lock);
    return part_settle(part, from->path, status, true, error);
}
