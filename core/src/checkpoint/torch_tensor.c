/* Turns the calls that would rebuild a tensor into its place in the file. */
#include "checkpoint/torch.h"

#include <inttypes.h>

static const struct {
    const char *storage_class;
    element_type type;
} storage_types[] = {
    {"FloatStorage", {"F32", SOURCE_F32, 4}},
    {"HalfStorage", {"F16", SOURCE_F16, 2}},
    {"BFloat16Storage", {"BF16", SOURCE_BF16, 2}},
    {"DoubleStorage", {"F64", SOURCE_OTHER, 8}},
    {"LongStorage", {"I64", SOURCE_OTHER, 8}},
    {"IntStorage", {"I32", SOURCE_OTHER, 4}},
    {"ShortStorage", {"I16", SOURCE_OTHER, 2}},
    {"CharStorage", {"I8", SOURCE_OTHER, 1}},
    {"ByteStorage", {"U8", SOURCE_OTHER, 1}},
    {"BoolStorage", {"BOOL", SOURCE_OTHER, 1}},
    {"ComplexFloatStorage", {"complex", SOURCE_OTHER, 8}},
    {"ComplexDoubleStorage", {"complex", SOURCE_OTHER, 16}},
    {"QInt32Storage", {"quantised", SOURCE_OTHER, 4}},
    {"QInt8Storage", {"quantised", SOURCE_OTHER, 1}},
    {"QUInt8Storage", {"quantised", SOURCE_OTHER, 1}},
    /* Newer types, such as float8, have no storage class. None is a weight's, so none is read. */
    {"UntypedStorage", {"another type", SOURCE_OTHER, 1}},
};

/* A size, stride or offset; -1 for anything else. */
static int64_t size_of(const pickled *value) {
    const bool fits =
        pickle_is(value, PICKLE_INTEGER) && value->integer >= 0 && value->integer <= MOST_ELEMENTS;
    return fits ? value->integer : -1;
}

bool torch_read_key(const pickled *text, torch_reference *reference) {
    if (!pickle_is(text, PICKLE_TEXT) || text->text.bytes >= sizeof reference->key) {
        return false;
    }
    memcpy(reference->key, text->text.data, text->text.bytes);
    reference->key[text->text.bytes] = '\0';
    return true;
}

/* ("storage", class, key, device, elements), then in the older format None or (key, first, size) */
bool torch_read_reference(const pickled *value, torch_reference *reference) {
    const pickled *parts = pickle_is(value, PICKLE_PERSISTENT) ? value->arguments : NULL;
    const pickled *view = pickle_item(parts, 5);
    reference->first = pickle_is(view, PICKLE_LIST) ? size_of(pickle_item(view, 1)) : 0;
    reference->type = NULL;
    for (size_t i = 0; i < COUNT_OF(storage_types); i++) {
        if (pickle_is_global(pickle_item(parts, 1), storage_types[i].storage_class)) {
            reference->type = &storage_types[i].type;
        }
    }
    return pickle_is_text(pickle_item(parts, 0), "storage") && reference->type != NULL &&
           reference->first >= 0 && torch_read_key(pickle_item(parts, 2), reference);
}

const pickled *torch_tensor_arguments(const pickled *value) {
    if (pickle_is_made_by(value, "_rebuild_parameter") ||
        pickle_is_made_by(value, "_rebuild_parameter_with_state")) {
        value = pickle_item(value->arguments, 0);
    }
    if (!pickle_is(value, PICKLE_INSTANCE)) {
        return NULL;
    }
    /* A subclass, or a tensor with attributes: (function, class, arguments, state) */
    const bool is_wrapped = pickle_is_made_by(value, "_rebuild_from_type") ||
                            pickle_is_made_by(value, "_rebuild_from_type_v2");
    const pickled *maker = is_wrapped ? pickle_item(value->arguments, 0) : value->maker;
    if (pickle_is_global(maker, "_rebuild_tensor") ||
        pickle_is_global(maker, "_rebuild_tensor_v2") ||
        pickle_is_global(maker, "_rebuild_tensor_v3")) {
        return is_wrapped ? pickle_item(value->arguments, 2) : value->arguments;
    }
    return NULL;
}

static bool read_layout(const pickled *extents, const pickled *strides, source_tensor *source) {
    if (!pickle_is(extents, PICKLE_LIST) || !pickle_is(strides, PICKLE_LIST) ||
        extents->items.count > RT_MAX_RANK || strides->items.count != extents->items.count) {
        return false;
    }
    source->shape.rank = (int32_t)extents->items.count;
    for (size_t axis = 0; axis < extents->items.count; axis++) {
        source->shape.extent[axis] = size_of(pickle_item(extents, axis));
        source->stride[axis] = size_of(pickle_item(strides, axis));
        if (source->stride[axis] < 0) {
            return false;
        }
    }
    if (!shape_is_valid(&source->shape)) {
        return false;
    }
    rt_tensor view = {.shape = source->shape};
    memcpy(view.stride, source->stride, sizeof view.stride);
    source->strided = !rt_tensor_is_dense(&view);
    return true;
}

/* The elements from the first to the last; over MOST_ELEMENTS if they are too many to count. */
static int64_t span_of(const source_tensor *source) {
    int64_t span = 1;
    for (int32_t axis = 0; axis < source->shape.rank; axis++) {
        const int64_t steps = source->shape.extent[axis] - 1;
        const bool is_huge = steps > 0 && source->stride[axis] > MOST_ELEMENTS / steps;
        span += is_huge ? MOST_ELEMENTS : steps * source->stride[axis];
    }
    return span;
}

/* (storage, offset, extents, strides, requires_grad, hooks), and perhaps a dict of flags */
rt_status torch_read_tensor(const torch_file *file, const pickled *arguments,
                            checkpoint_entry *entry, rt_error *error) {
    torch_reference storage;
    if (!torch_read_reference(pickle_item(arguments, 0), &storage)) {
        return RT_FAIL(error, RT_ERROR_INPUT, "has no storage of a known type");
    }
    source_tensor *source = &entry->source;
    const int64_t offset = size_of(pickle_item(arguments, 1));
    if (offset < 0 || !read_layout(pickle_item(arguments, 2), pickle_item(arguments, 3), source)) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "has a bad shape, strides or offset; the limits are %d axes and 2^48 "
                       "elements",
                       RT_MAX_RANK);
    }
    json_int_t begin;
    json_int_t bytes;
    if (json_unpack(json_object_get(file->storages, storage.key), "[II]", &begin, &bytes) != 0) {
        return RT_FAIL(error, RT_ERROR_INPUT, "needs storage '%s', which is not in the file",
                       storage.key);
    }
    const bool is_empty = rt_shape_count(&source->shape) == 0;
    const uint64_t skipped = is_empty ? 0 : (uint64_t)(storage.first + offset) * storage.type->size;
    source->bytes = is_empty ? 0 : (uint64_t)span_of(source) * storage.type->size;
    if (skipped + source->bytes > (uint64_t)bytes) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "reaches past the end of its storage, which has %lld bytes", bytes);
    }
    const bool is_negated = pickle_find(pickle_item(arguments, 6), "neg", 2) != NULL;
    entry->type_name = is_negated ? "a negated view" : storage.type->name;
    source->type = is_negated ? SOURCE_OTHER : storage.type->type;
    source->data = file->whole.data + begin + skipped;
    source->mapped = true;
    return RT_OK;
}
