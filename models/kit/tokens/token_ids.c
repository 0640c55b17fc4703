#include "tokens/token_ids.h"

#include "formats/buffer.h"
#include "formats/json_file.h"
#include "formats/model_files.h"
#include "rt/guard.h"
#include "rt/text.h"

#include <string.h>

enum { LONGEST_TOKEN = 1 << 12, MOST_TOKENS = 1 << 20, MOST_BYTES = 100000000 };

static rt_status add(token_ids *ids, const char *path, const char *token, json_int_t id,
                     rt_error *error) {
    if (token == NULL || id < 0 || id >= MOST_TOKENS) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: expected tokens with ids from 0 to %d", path,
                       MOST_TOKENS - 1);
    }
    const json_t *known = json_object_get(ids->by_name, token);
    if (known != NULL && json_integer_value(known) != id) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: the token '%.40s' has two ids, %lld and %lld",
                       path, token, json_integer_value(known), id);
    }
    ids->by_name = ids->by_name != NULL ? ids->by_name : json_object();
    return token[0] == '\0' ||
                   json_object_set_new_nocheck(ids->by_name, token, json_integer(id)) == 0
               ? RT_OK
               : RT_FAIL_MEMORY(error);
}

static rt_status add_each_line(token_ids *ids, const char *path, rt_text *file, rt_error *error) {
    for (json_int_t id = 0;; id++) {
        char *line;
        RT_TRY(rt_text_read(file, &line, error));
        if (line == NULL) {
            return RT_OK;
        }
        line += strspn(line, " \t");
        for (size_t end = strlen(line); end > 0 && strchr(" \t", line[end - 1]) != NULL;) {
            line[--end] = '\0';
        }
        RT_TRY(line[0] != '\0' ? add(ids, path, line, id, error) : RT_OK);
    }
}

rt_status token_ids_add_lines(token_ids *ids, const char *path, rt_error *error) {
    rt_text *file;
    RT_TRY(rt_text_open(path, LONGEST_TOKEN, &file, error));
    const rt_status status = add_each_line(ids, path, file, error);
    rt_text_close(file);
    return status;
}

static json_int_t id_of(const json_t *value) {
    return json_is_integer(value) ? json_integer_value(value) : -1;
}

/* A BPE model's vocabulary is {token: id}, and a unigram model's is [[token, score], ...]. */
static rt_status add_contents(token_ids *ids, const char *path, json_t *whole, rt_error *error) {
    const json_t *model = json_object_get(whole, "model");
    json_t *vocabulary = json_is_object(model) ? json_object_get(model, "vocab") : whole;
    const char *token;
    const json_t *item;
    size_t index;
    json_object_foreach (vocabulary, token, item) {
        RT_TRY(add(ids, path, token, id_of(item), error));
    }
    json_array_foreach(vocabulary, index, item) {
        RT_TRY(
            add(ids, path, json_string_value(json_array_get(item, 0)), (json_int_t)index, error));
    }
    const json_t *added = json_object_get(whole, "added_tokens");
    json_array_foreach(added, index, item) {
        RT_TRY(add(ids, path, json_string_value(json_object_get(item, "content")),
                   id_of(json_object_get(item, "id")), error));
    }
    return RT_OK;
}

rt_status token_ids_add_json(token_ids *ids, const char *path, rt_error *error) {
    json_t *whole;
    RT_TRY(json_file_read(path, &whole, error));
    const rt_status status = add_contents(ids, path, whole, error);
    json_decref(whole);
    return status;
}

/* SentencePiece. The file is a protocol buffer whose field 1 repeats for each token, and has the
 * token's text as its own field 1. */

typedef struct span {
    const unsigned char *data;
    size_t size;
} span;

static bool take_varint(span *rest, uint64_t *value) {
    *value = 0;
    for (uint32_t shift = 0; shift < 64 && rest->size > 0; shift += 7) {
        const unsigned char byte = *rest->data++;
        rest->size--;
        *value |= (uint64_t)(byte & 0x7FU) << shift;
        if (byte < 0x80) {
            return true;
        }
    }
    return false;
}

/* False if the next field is damaged. `first` is its bytes if it is field 1, and else has no data.
 */
static bool take_field(span *rest, span *first) {
    enum { VARINT = 0, FIXED_64 = 1, BYTES = 2, FIXED_32 = 5 };
    uint64_t tag;
    if (!take_varint(rest, &tag)) {
        return false;
    }
    const uint64_t type = tag & 7;
    uint64_t size = type == FIXED_64 ? 8 : 4;
    if (type == VARINT || type == BYTES ? !take_varint(rest, &size)
                                        : type != FIXED_64 && type != FIXED_32) {
        return false;
    }
    size = type == VARINT ? 0 : size;
    if (size > rest->size) {
        return false;
    }
    *first = (span){tag == (1 << 3 | BYTES) ? rest->data : NULL, size};
    *rest = (span){rest->data + size, rest->size - size};
    return true;
}

static rt_status add_each_piece(token_ids *ids, const char *path, span rest, rt_error *error) {
    json_int_t id = 0;
    do {
        span piece;
        span text = {NULL, 0};
        if (!take_field(&rest, &piece) ||
            (piece.data != NULL &&
             (!take_field(&piece, &text) || text.data == NULL || text.size >= LONGEST_TOKEN))) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s: not a whole SentencePiece model", path);
        }
        if (text.data != NULL) {
            char token[LONGEST_TOKEN];
            snprintf(token, sizeof token, "%.*s", (int)text.size, (const char *)text.data);
            RT_TRY(add(ids, path, token, id++, error));
        }
    } while (rest.size > 0);
    return RT_OK;
}

rt_status token_ids_add_pieces(token_ids *ids, const char *path, rt_error *error) {
    RT_TRY(rt_guard_input(path, error));
    FILE *file = fopen(path, "rbe");
    if (file == NULL) {
        return rt_fail_opening(error, path);
    }
    buffer whole = {0};
    while (!feof(file) && !ferror(file) && !whole.failed && whole.size <= MOST_BYTES) {
        char block[1 << 12];
        buffer_add(&whole, block, fread(block, 1, sizeof block, file));
    }
    const rt_status status =
        whole.failed   ? RT_FAIL_MEMORY(error)
        : ferror(file) ? RT_FAIL(error, RT_ERROR_IO, "%s: cannot read it", path)
        : whole.size > MOST_BYTES
            ? RT_FAIL(error, RT_ERROR_INPUT, "%s: it is over the limit of 100 MB", path)
            : add_each_piece(ids, path, (span){(const unsigned char *)whole.data, whole.size},
                             error);
    fclose(file);
    buffer_free(&whole);
    return status;
}

rt_status token_ids_read(token_ids *ids, const rt_checkpoint *checkpoint, rt_error *error) {
    static const struct {
        const char *name;
        rt_status (*add)(token_ids *ids, const char *path, rt_error *error);
    } files[] = {{"vocab.txt", token_ids_add_lines},
                 {"spiece.model", token_ids_add_pieces},
                 {"added_tokens.json", token_ids_add_json},
                 {"tokenizer.json", token_ids_add_json}};
    for (size_t i = 0; i < sizeof files / sizeof files[0]; i++) {
        char path[PATH_MAX];
        RT_TRY(model_find_file(checkpoint, files[i].name, path, error));
        RT_TRY(path[0] != '\0' ? files[i].add(ids, path, error) : RT_OK);
    }
    return RT_OK;
}
