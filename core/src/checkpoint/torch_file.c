/* Finds the pickle and the storages in each of torch.save's two containers. */
#include "checkpoint/torch.h"
#include "checkpoint/zip.h"

enum { MOST_MEMBERS = 1 << 20, MEMBER_NAME_SIZE = 1024 };

static rt_status add_storage(torch_file *file, const char *key, mapped_file place,
                             rt_error *error) {
    json_t *pair =
        json_pack("[II]", (json_int_t)(place.data - file->whole.data), (json_int_t)place.bytes);
    return json_object_set_new_nocheck(file->storages, key, pair) == 0 ? RT_OK
                                                                       : RT_FAIL_MEMORY(error);
}

static rt_status fail_zip(rt_error *error) {
    return RT_FAIL(error, RT_ERROR_INPUT,
                   "the zip archive is truncated or damaged; download it again");
}

/* All members lie in one folder, of any name: data.pkl, byteorder, and data/KEY for a storage. */
static rt_status read_member(const zip_member *member, torch_file *file, mapped_file *pickle_bytes,
                             rt_error *error) {
    char name[MEMBER_NAME_SIZE] = "";
    memcpy(name, member->name.data, member->name.bytes < sizeof name ? member->name.bytes : 0);
    const char *slash = strchr(name, '/');
    const char *inner = slash != NULL ? slash + 1 : "";
    const bool is_pickle = strcmp(inner, "data.pkl") == 0;
    const bool is_order = strcmp(inner, "byteorder") == 0;
    if (!is_pickle && !is_order && strncmp(inner, "data/", strlen("data/")) != 0) {
        return RT_OK;
    }
    if (!member->is_plain) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "'%.200s' is compressed or encrypted, which torch.save never does; pack the "
                       "archive again with 'zip -0'",
                       name);
    }
    if (is_order) {
        return bytes_start_with(member->content, "little")
                   ? RT_OK
                   : RT_FAIL(error, RT_ERROR_INPUT,
                             "it was saved on a big-endian machine; save it again on another");
    }
    if (is_pickle) {
        *pickle_bytes = member->content;
        return RT_OK;
    }
    return add_storage(file, inner + strlen("data/"), member->content, error);
}

static rt_status read_zip(torch_file *file, rt_error *error) {
    zip_directory directory;
    if (!zip_open(file->whole, &directory)) {
        return fail_zip(error);
    }
    mapped_file pickle_bytes = {NULL, 0};
    for (int32_t count = 0; directory.rest.bytes > 0; count++) {
        if (count == MOST_MEMBERS) {
            return RT_FAIL(error, RT_ERROR_INPUT, "the zip archive is over the limit of %d members",
                           MOST_MEMBERS);
        }
        zip_member member;
        if (!zip_next(&directory, &member)) {
            return fail_zip(error);
        }
        RT_TRY(read_member(&member, file, &pickle_bytes, error));
    }
    if (pickle_bytes.data == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "a zip archive that torch.save did not write; if it holds a model, unpack "
                       "it first");
    }
    return pickle_read(&pickle_bytes, &file->contents, error);
}

/* Only the references to a storage say how large its elements are. */
static rt_status gather_element_sizes(const pickle *contents, json_t *sizes, rt_error *error) {
    for (const pickled *value = contents->newest; value != NULL; value = value->older) {
        torch_reference storage;
        if (value->kind == PICKLE_PERSISTENT && torch_read_reference(value, &storage) &&
            json_object_set_new_nocheck(sizes, storage.key,
                                        json_integer((json_int_t)storage.type->size)) != 0) {
            return RT_FAIL_MEMORY(error);
        }
    }
    return RT_OK;
}

/* For each key, a 64-bit count and that many elements. */
static rt_status read_old_storages(torch_file *file, const pickled *keys, const json_t *sizes,
                                   mapped_file rest, rt_error *error) {
    for (size_t i = 0; pickle_item(keys, i) != NULL; i++) {
        torch_reference storage;
        const uint64_t size =
            torch_read_key(pickle_item(keys, i), &storage)
                ? (uint64_t)json_integer_value(json_object_get(sizes, storage.key))
                : 0;
        if (size == 0) {
            return RT_FAIL(error, RT_ERROR_INPUT, "storage %zu is of no known type", i);
        }
        uint64_t count = 0;
        memcpy(&count, rest.data, rest.bytes < sizeof count ? 0 : sizeof count);
        if (rest.bytes < sizeof count || count > (rest.bytes - sizeof count) / size) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "storage '%s' ends past the end of the file, which may be truncated; "
                           "download it again",
                           storage.key);
        }
        const mapped_file place = {rest.data + sizeof count, count * size};
        RT_TRY(add_storage(file, storage.key, place, error));
        rest = (mapped_file){place.data + place.bytes, rest.bytes - sizeof count - place.bytes};
    }
    return RT_OK;
}

/* Five pickles: a magic number, a version, facts about the machine, the contents, and the keys of
 * the storages, which follow. Those are little-endian on any machine. */
static rt_status read_old_format(torch_file *file, rt_error *error) {
    static const char magic[] = "\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19";
    enum { MAGIC_WITHIN = 32 };
    mapped_file rest = file->whole;
    if (rest.bytes >= MAGIC_WITHIN &&
        memmem(rest.data, MAGIC_WITHIN, magic, strlen(magic)) == NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "a Python pickle that torch.save did not write");
    }
    for (int32_t i = 0; i < 4; i++) {
        pickle_free(&file->contents);
        RT_TRY(pickle_read(&rest, &file->contents, error));
    }
    pickle keys;
    json_t *sizes = json_object();
    rt_status status = pickle_read(&rest, &keys, error);
    if (status == RT_OK) {
        status = gather_element_sizes(&file->contents, sizes, error);
    }
    if (status == RT_OK) {
        status = read_old_storages(file, keys.root, sizes, rest, error);
    }
    json_decref(sizes);
    pickle_free(&keys);
    return status;
}

rt_status torch_read(rt_checkpoint *checkpoint, const char *path, mapped_file whole, bool is_zip,
                     rt_error *error) {
    torch_file file = {.whole = whole, .storages = json_object()};
    rt_status status = is_zip ? read_zip(&file, error) : read_old_format(&file, error);
    if (status == RT_OK) {
        status = torch_list(checkpoint, &file, error);
    }
    pickle_free(&file.contents);
    json_decref(file.storages);
    /* Reading the storages' headers has drawn in pages all through the file. */
    source_release(&(source_tensor){.data = whole.data, .bytes = whole.bytes, .mapped = true});
    return status == RT_OK ? RT_OK : RT_FAIL(error, status, "%s: %s", path, error->message);
}
