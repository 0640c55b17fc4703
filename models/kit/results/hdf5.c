/* HDF5. An embedding is a dataset at /ID; several kinds add /KIND to that path, and several layers
 * /LAYER. Any other result has a dataset for each field, with a row for each record. */
#include "formats/names.h"
#include "results/writers.h"
#include "rt/lock.h"

#include <errno.h>
#include <hdf5.h>

enum { FORMAT_VERSION = 1 };

/* A failure is sticky, and the library refuses a handle that is not valid. */
typedef struct writer {
    const embeddings *layout;
    hid_t file, text, links, groups, datasets;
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
    add_attribute(to, object, name, to->text, 0, &text);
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
                      const embedding *next) {
    const embeddings *layout = to->layout;
    const float *values = next->values + embedding_offset(layout, kind, next->length);
    const int64_t rows = kind == KIND_PER_TOKEN || kind == KIND_CONTACTS ? next->length : 0;
    if (kind == KIND_CONTACTS || layout->layer_count == 1) {
        return add_array(to, parent, name, rows, kind == KIND_CONTACTS ? rows : layout->width,
                         values);
    }
    const hid_t group = add_group(to, parent, name);
    for (int32_t i = 0; i < layout->layer_count;
         i++, values += (rows > 0 ? rows : 1) * layout->width) {
        char layer[16];
        snprintf(layer, sizeof layer, "%d", layout->layers[i]);
        checked(to, H5Oclose(add_array(to, group, layer, rows, layout->width, values)));
    }
    return group;
}

static void add_record(writer *to, const char *key, const embedding *next) {
    const bool is_one = has_one_kind(to->layout);
    hid_t object = is_one ? H5I_INVALID_HID : add_group(to, to->file, key);
    for (embedding_kind kind = 0; kind < KIND_COUNT; kind++) {
        if (has_kind(to->layout, kind) && is_one) {
            object = add_kind(to, to->file, key, kind, next);
        } else if (has_kind(to->layout, kind)) {
            checked(to, H5Oclose(add_kind(to, object, embedding_kind_names[kind], kind, next)));
        }
    }
    add_text(to, object, "id", next->id);
    add_text(to, object, "header", next->header);
    checked(to, H5Oclose(object));
}

/* With no times in it, equal results give equal files. The format of HDF5 1.8 keeps the names on
 * disk and in their order. Nobody else knows the file yet, and cluster file systems often lack
 * locks.
 */
static void create_file(writer *to, const char *path) {
    const hid_t creation = checked(to, H5Pcreate(H5P_FILE_CREATE));
    const hid_t access = checked(to, H5Pcreate(H5P_FILE_ACCESS));
    to->text = checked(to, H5Tcopy(H5T_C_S1));
    checked(to, H5Tset_size(to->text, H5T_VARIABLE));
    checked(to, H5Tset_cset(to->text, H5T_CSET_UTF8));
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
    /* HDF5 1.14 crashes after a dataset fails to close, so closing one has nothing left to write.
     */
    checked(to, H5Pset_sieve_buf_size(access, 0));
    checked(to, H5Pset_cache(access, 0, 0, 0, 0));
    to->file = checked(to, H5Fcreate(path, H5F_ACC_TRUNC, creation, access));
    H5Pclose(creation);
    H5Pclose(access);
    add_attribute(to, to->file, "rt_format_version", H5T_NATIVE_INT32, 0,
                  &(int32_t){FORMAT_VERSION});
}

static void add_layers(writer *to, const int32_t *layers, hsize_t count) {
    add_attribute(to, to->file, "layers", H5T_NATIVE_INT32, count, layers);
}

typedef rt_status file_filler(void *context, writer *to, rt_error *error);

static rt_status write_file(const char *path, file_filler *fill, void *context, rt_error *error) {
    char *part = part_name(path);
    if (part == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    writer to = {.layout = NULL};
    rt_status status;
    /* Most builds of the library take one thread at a time. */
    rt_process_lock();
    /* Its clean-up at exit crashes on a file that it could not close, as on a full disk. */
    H5dont_atexit();
    H5E_BEGIN_TRY {
        errno = 0;
        create_file(&to, part);
        status = fill(context, &to, error);
        H5Tclose(to.text);
        H5Pclose(to.links);
        H5Pclose(to.groups);
        H5Pclose(to.datasets);
        checked(&to, H5Fclose(to.file));
    }
    H5E_END_TRY
    rt_process_unlock();
    errno = to.code;
    status = status == RT_OK && to.failed ? fail_writing(path, error) : status;
    return part_settle(part, path, status, error);
}

/* Tables */

/* A column grows by chunks of about this many values. */
enum { CHUNK_VALUES = 4096 };

/* Appends to the dataset of that name, which the first call makes. Its rank is 1 or 2. */
static void append_rows(writer *to, const char *name, hid_t type, int rank,
                        const hsize_t extents[2], const void *values) {
    if (H5Lexists(to->file, name, H5P_DEFAULT) <= 0) {
        const hsize_t none[] = {0, extents[1]};
        const hsize_t most[] = {H5S_UNLIMITED, extents[1]};
        const hsize_t chunk[] = {(CHUNK_VALUES - 1) / extents[1] + 1, extents[1]};
        const hid_t space = checked(to, H5Screate_simple(rank, none, most));
        checked(to, H5Pset_chunk(to->datasets, rank, chunk));
        checked(to, H5Pset_fill_time(to->datasets, H5D_FILL_TIME_ALLOC));
        checked(to, H5Dclose(checked(to, H5Dcreate2(to->file, name, type, space, to->links,
                                                    to->datasets, H5P_DEFAULT))));
        H5Sclose(space);
    }
    const hid_t dataset = checked(to, H5Dopen2(to->file, name, H5P_DEFAULT));
    hsize_t before[] = {0, 0};
    hid_t space = checked(to, H5Dget_space(dataset));
    const bool fits = H5Sget_simple_extent_ndims(space) == rank;
    checked(to, fits ? H5Sget_simple_extent_dims(space, before, NULL) : -1);
    H5Sclose(space);
    checked(to, H5Dset_extent(dataset, (const hsize_t[]){before[0] + extents[0], extents[1]}));
    space = checked(to, H5Dget_space(dataset));
    const hid_t added = checked(to, H5Screate_simple(rank, extents, NULL));
    if (extents[0] > 0) {
        checked(to, H5Sselect_hyperslab(space, H5S_SELECT_SET, (const hsize_t[]){before[0], 0},
                                        NULL, extents, NULL));
        checked(to, H5Dwrite(dataset, type, added, space, H5P_DEFAULT, values));
    }
    H5Sclose(added);
    H5Sclose(space);
    checked(to, H5Dclose(dataset));
}

/* A user's column may have no name, or an earlier one's. It then gets __ and its number. */
static rt_status append_run(void *context, const rt_records *run, rt_error *error) {
    writer *to = context;
    const hid_t types[] = {[RT_FIELD_TEXT] = to->text,
                           [RT_FIELD_I64] = H5T_NATIVE_INT64,
                           [RT_FIELD_F32] = H5T_NATIVE_FLOAT,
                           [RT_FIELD_F64] = H5T_NATIVE_DOUBLE};
    buffer key = {0};
    for (size_t i = 0; i < run->field_count && !key.failed; i++) {
        const rt_field *field = &run->fields[i];
        key.size = 0;
        buffer_add_key(&key, field->name);
        if (key.size == 0 || rt_records_field(run, field->name) != field) {
            buffer_print(&key, "__%zu", i + 1);
        }
        buffer_add(&key, "", 1);
        const hsize_t extents[] = {(hsize_t)run->count, (hsize_t)rt_shape_count(&field->shape)};
        if (!key.failed) {
            append_rows(to, key.data, types[field->type], 1 + field->shape.rank, extents,
                        field->data);
        }
    }
    const bool failed = key.failed;
    buffer_free(&key);
    return failed ? RT_FAIL_MEMORY(error) : RT_OK;
}

static rt_status fill_from_spool(void *context, writer *to, rt_error *error) {
    replay *from = context;
    to->layout = from->out->file->embeddings;
    if (to->layout == NULL) {
        from->out->run.take = append_run;
        from->out->run.context = to;
        return columns_replay(from, error);
    }
    add_layers(to, to->layout->layers, (hsize_t)to->layout->layer_count);
    buffer key = {0};
    rt_status status = RT_OK;
    embedding next;
    while (!to->failed && (status = embeddings_replay(from, to->layout, &next, error)) == RT_OK &&
           next.id != NULL) {
        key.size = 0;
        buffer_add_key(&key, next.id);
        buffer_add(&key, "", 1);
        if (key.failed) {
            status = RT_FAIL_MEMORY(error);
            break;
        }
        add_record(to, key.data, &next);
    }
    buffer_free(&key);
    return status;
}

rt_status write_hdf5(replay *from, rt_error *error) {
    return write_file(from->path, fill_from_spool, from, error);
}

typedef struct joiner {
    const char *const *pieces;
    size_t count;
    const rt_observer *observer;
    writer *to;
    uint64_t records;
    rt_status status;
    rt_error *error;
} joiner;

static bool copy_layers(writer *to, hid_t piece) {
    enum { MOST_LAYERS = 4096 };
    int32_t layers[MOST_LAYERS];
    const hid_t attribute = H5Aopen(piece, "layers", H5P_DEFAULT);
    const hid_t space = H5Aget_space(attribute);
    const hssize_t count = H5Sget_simple_extent_npoints(space);
    const bool is_read =
        count > 0 && count <= MOST_LAYERS && H5Aread(attribute, H5T_NATIVE_INT32, layers) >= 0;
    H5Sclose(space);
    H5Aclose(attribute);
    if (is_read) {
        add_layers(to, layers, (hsize_t)count);
    }
    return is_read;
}

/* H5Ocopy crashes when a write fails, so a record is read and written anew. Each of these gives
 * false, or a negative number, if the piece is at fault. */

static bool copy_text(writer *to, hid_t from, hid_t object, const char *name) {
    const hid_t attribute = H5Aopen(from, name, H5P_DEFAULT);
    const hid_t type = H5Aget_type(attribute);
    const hid_t space = H5Aget_space(attribute);
    char *text = NULL;
    const bool is_read = H5Tis_variable_str(type) > 0 && H5Sget_simple_extent_npoints(space) == 1 &&
                         H5Aread(attribute, type, &text) >= 0 && text != NULL;
    if (is_read) {
        add_text(to, object, name, text);
    }
    H5free_memory(text);
    H5Sclose(space);
    H5Tclose(type);
    H5Aclose(attribute);
    return is_read;
}

static hid_t copy_array(writer *to, hid_t from, hid_t parent, const char *name) {
    const hid_t space = H5Dget_space(from);
    const int rank = H5Sget_simple_extent_ndims(space);
    hsize_t extents[2] = {0, 0};
    const hsize_t count = H5Dget_storage_size(from) / sizeof(float);
    const bool fits = (rank == 1 || rank == 2) &&
                      H5Sget_simple_extent_dims(space, extents + (rank == 1), NULL) == rank &&
                      count > 0 && (hsize_t)H5Sget_simple_extent_npoints(space) == count;
    float *values = fits ? malloc(count * sizeof *values) : NULL;
    const hid_t copy =
        values != NULL &&
                H5Dread(from, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0
            ? add_array(to, parent, name, (int64_t)extents[0], (int64_t)extents[1], values)
            : H5I_INVALID_HID;
    free(values);
    H5Sclose(space);
    return copy;
}

typedef struct copy_place {
    writer *to;
    hid_t parent;
    int32_t depth; /* 0 for a record, 1 for a kind, 2 for a layer */
} copy_place;

static herr_t copy_object(hid_t group, const char *name, const H5L_info_t *link, void *context) {
    const copy_place *at = context;
    const hid_t from =
        link->type == H5L_TYPE_HARD ? H5Oopen(group, name, H5P_DEFAULT) : H5I_INVALID_HID;
    const bool is_group = H5Iget_type(from) == H5I_GROUP && at->depth < 2;
    const hid_t copy =
        is_group ? add_group(at->to, at->parent, name) : copy_array(at->to, from, at->parent, name);
    copy_place inside = {at->to, copy, at->depth + 1};
    const bool is_read =
        copy >= 0 &&
        (!is_group ||
         H5Literate(from, H5_INDEX_NAME, H5_ITER_INC, NULL, copy_object, &inside) >= 0) &&
        (at->depth > 0 ||
         (copy_text(at->to, from, copy, "id") && copy_text(at->to, from, copy, "header")));
    if (copy >= 0) {
        checked(at->to, H5Oclose(copy));
    }
    H5Oclose(from);
    return at->to->failed ? 1 : is_read ? 0 : -1;
}

static herr_t copy_record(hid_t piece, const char *key, const H5L_info_t *link, void *context) {
    joiner *state = context;
    const herr_t result =
        copy_object(piece, key, link, &(copy_place){state->to, state->to->file, 0});
    if (result != 0) {
        return result;
    }
    state->status = report_assembled(state->observer, ++state->records, state->error);
    return state->status != RT_OK;
}

static bool copy_rows(writer *to, hid_t from, const char *name, hid_t type, hid_t space) {
    hsize_t whole[] = {0, 1};
    const int rank = H5Sget_simple_extent_ndims(space);
    bool is_read = (rank == 1 || rank == 2) && H5Sget_simple_extent_dims(space, whole, NULL) > 0 &&
                   whole[1] > 0 && whole[1] <= INT32_MAX && H5Tget_size(type) <= sizeof(double);
    const hsize_t step = is_read ? (CHUNK_VALUES - 1) / whole[1] + 1 : 0;
    void *values = is_read ? calloc(step * whole[1], sizeof(double)) : NULL;
    is_read = values != NULL;
    for (hsize_t done = 0; is_read && !to->failed && (done == 0 || done < whole[0]); done += step) {
        const hsize_t extents[] = {whole[0] - done < step ? whole[0] - done : step, whole[1]};
        const hid_t part = H5Screate_simple(rank, extents, NULL);
        is_read = H5Sselect_hyperslab(space, H5S_SELECT_SET, (const hsize_t[]){done, 0}, NULL,
                                      extents, NULL) >= 0 &&
                  H5Dread(from, type, part, space, H5P_DEFAULT, values) >= 0;
        if (is_read) {
            append_rows(to, name, type, rank, extents, values);
            H5Dvlen_reclaim(type, part, H5P_DEFAULT, values);
        }
        H5Sclose(part);
    }
    free(values);
    return is_read;
}

static herr_t copy_column(hid_t piece, const char *name, const H5L_info_t *link, void *context) {
    joiner *state = context;
    const hid_t from =
        link->type == H5L_TYPE_HARD ? H5Dopen2(piece, name, H5P_DEFAULT) : H5I_INVALID_HID;
    const hid_t type = H5Dget_type(from);
    const hid_t space = H5Dget_space(from);
    const bool is_read = copy_rows(state->to, from, name, type, space);
    H5Sclose(space);
    H5Tclose(type);
    H5Dclose(from);
    state->status = report_assembled(state->observer, 0, state->error);
    return state->to->failed || state->status != RT_OK ? 1 : is_read ? 0 : -1;
}

static rt_status fill_from_pieces(void *context, writer *to, rt_error *error) {
    joiner *state = context;
    state->to = to;
    state->error = error;
    const hid_t access = checked(to, H5Pcreate(H5P_FILE_ACCESS));
    checked(to, H5Pset_file_locking(access, false, true));
    for (size_t i = 0; !to->failed && state->status == RT_OK && i < state->count; i++) {
        errno = 0;
        const hid_t piece = H5Fopen(state->pieces[i], H5F_ACC_RDONLY, access);
        const bool is_table = H5Aexists(piece, "layers") == 0;
        if (piece < 0 || (i == 0 && !is_table && !copy_layers(to, piece)) ||
            H5Literate(piece, H5_INDEX_CRT_ORDER, H5_ITER_INC, NULL,
                       is_table ? copy_column : copy_record, state) < 0) {
            state->status = errno == ENOMEM
                                ? RT_FAIL_MEMORY(error)
                                : RT_FAIL(error, RT_ERROR_INPUT, "%s: it cannot be read as HDF5",
                                          state->pieces[i]);
        }
        H5Fclose(piece);
    }
    H5Pclose(access);
    state->to = NULL;
    return state->status;
}

rt_status join_hdf5(const char *const *pieces, size_t count, const char *path,
                    const rt_observer *observer, rt_error *error) {
    joiner state = {.pieces = pieces, .count = count, .observer = observer};
    return write_file(path, fill_from_pieces, &state, error);
}
