#include "formats/token_ids.h"

#include "formats/json_file.h"
#include "rt/text.h"

#include <string.h>

enum { LONGEST_TOKEN = 1 << 12, MOST_TOKENS = 1 << 20 };

static rt_status add(token_ids *all, const char *path, const char *token, json_int_t id,
                     rt_error *error) {
    if (token == NULL || id < 0 || id >= MOST_TOKENS) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: expected tokens with ids from 0 to %d", path,
                       MOST_TOKENS - 1);
    }
    const json_t *known = json_object_get(all->by_name, token);
    if (known != NULL && json_integer_value(known) != id) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: the token '%.40s' has two ids, %lld and %lld",
                       path, token, json_integer_value(known), id);
    }
    all->by_name = all->by_name != NULL ? all->by_name : json_object();
    return token[0] == '\0' ||
                   json_object_set_new_nocheck(all->by_name, token, json_integer(id)) == 0
               ? RT_OK
               : RT_FAIL_MEMORY(error);
}

static rt_status add_each_line(token_ids *all, const char *path, rt_text *file, rt_error *error) {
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
        RT_TRY(line[0] != '\0' ? add(all, path, line, id, error) : RT_OK);
    }
}

rt_status token_ids_add_lines(token_ids *all, const char *path, rt_error *error) {
    rt_text *file;
    RT_TRY(rt_text_open(path, LONGEST_TOKEN, &file, error));
    const rt_status status = add_each_line(all, path, file, error);
    rt_text_close(file);
    return status;
}

static json_int_t id_of(const json_t *value) {
    return json_is_integer(value) ? json_integer_value(value) : -1;
}

/* A BPE model's vocabulary is {token: id}, and a unigram model's is [[token, score], ...]. */
static rt_status add_contents(token_ids *all, const char *path, json_t *whole, rt_error *error) {
    const json_t *model = json_object_get(whole, "model");
    json_t *vocabulary = json_is_object(model) ? json_object_get(model, "vocab") : whole;
    const char *token;
    const json_t *item;
    size_t index;
    json_object_foreach (vocabulary, token, item) {
        RT_TRY(add(all, path, token, id_of(item), error));
    }
    json_array_foreach(vocabulary, index, item) {
        RT_TRY(
            add(all, path, json_string_value(json_array_get(item, 0)), (json_int_t)index, error));
    }
    const json_t *added = json_object_get(whole, "added_tokens");
    json_array_foreach(added, index, item) {
        RT_TRY(add(all, path, json_string_value(json_object_get(item, "content")),
                   id_of(json_object_get(item, "id")), error));
    }
    return RT_OK;
}

rt_status token_ids_add_json(token_ids *all, const char *path, rt_error *error) {
    json_t *whole;
    RT_TRY(json_file_read(path, &whole, error));
    const rt_status status = add_contents(all, path, whole, error);
    json_decref(whole);
    return status;
}
