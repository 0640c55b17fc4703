#include "vocabulary.h"

#include "alphabet.h"
#include "formats/model_files.h"
#include "formats/token_ids.h"
#include "formats/tokens.h"

#include <inttypes.h>
#include <stdlib.h>

static rt_status read_files(const rt_checkpoint *checkpoint, token_ids *listed, rt_error *error) {
    static const struct {
        const char *name;
        rt_status (*add)(token_ids *all, const char *path, rt_error *error);
    } files[] = {{"vocab.txt", token_ids_add_lines},
                 {"spiece.model", token_ids_add_pieces},
                 {"added_tokens.json", token_ids_add_json},
                 {"tokenizer.json", token_ids_add_json}};
    for (size_t i = 0; i < sizeof files / sizeof files[0]; i++) {
        char path[PATH_MAX];
        RT_TRY(model_find_file(checkpoint, files[i].name, path, error));
        RT_TRY(path[0] != '\0' ? files[i].add(listed, path, error) : RT_OK);
    }
    return RT_OK;
}

static void reset_order(vocabulary *order, int64_t size) {
    for (int32_t id = 0; id < size; id++) {
        order->ids[id] = order->tokens[id] = id;
    }
}

/* The token that had that id takes this token's old one. */
static void assign(vocabulary *order, int32_t token, int32_t id) {
    const int32_t other_token = order->tokens[id];
    const int32_t other_id = order->ids[token];
    order->ids[other_token] = other_id;
    order->tokens[other_id] = other_token;
    order->ids[token] = id;
    order->tokens[id] = token;
}

#define SET_FAULT(order, ...) ((void)snprintf((order)->fault, sizeof(order)->fault, __VA_ARGS__))

/* It takes the tokens that it finds out of `listed`. */
static void follow_listed(json_t *listed, const dimensions *size, vocabulary *order) {
    for (int32_t token = 0; token < alphabet_size(size->architecture); token++) {
        char text[TOKEN_TEXT];
        const char *name = alphabet_token_name(size->architecture, token, text);
        const json_t *found = json_object_get(listed, name);
        const int64_t id = found != NULL ? json_integer_value(found) : -1;
        if (token < size->vocabulary && id >= 0 && id < size->vocabulary &&
            order->tokens[id] >= token) {
            assign(order, token, (int32_t)id);
        } else if (strcmp(name, "<null_1>") != 0) { /* a spare, which no sequence has */
            SET_FAULT(order,
                      "this model's vocabulary gives '%s' no id of its own among its %" PRId64,
                      name, size->vocabulary);
            return;
        }
        json_object_del(listed, name);
    }
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    const char *name;
    const json_t *id;
    json_object_foreach (listed, name, id) {
        if (name[strspn(name, letters)] == '\0') {
            SET_FAULT(order, "this model's vocabulary has the token '%.40s' besides %s's", name,
                      architecture_name(size->architecture));
            return;
        }
    }
}

static int64_t published_size(architecture which) {
    return which == PROT_T5 ? T5_TOKENS : which == ESM_C ? ESMC_ROWS : ESM_TOKENS;
}

static void choose_order(json_t *listed, int64_t mask_id, const dimensions *size,
                         vocabulary *order) {
    const int64_t usual = published_size(size->architecture);
    const bool is_listed = json_object_size(listed) > 0;
    if (is_listed) {
        follow_listed(listed, size, order);
    } else if (size->vocabulary != usual) {
        SET_FAULT(order, "this model has %" PRId64 " tokens, not %s's %" PRId64, size->vocabulary,
                  architecture_name(size->architecture), usual);
    }
    if (order->fault[0] == '\0' && mask_id >= 0 && mask_id != order->ids[ESM_MASK]) {
        SET_FAULT(order, "this model's mask_token_id is %" PRId64 ", but %s has <mask> at %d",
                  mask_id, is_listed ? "its vocabulary" : "it has no vocab.txt, and the usual one",
                  order->ids[ESM_MASK]);
    }
}

/* Ids still work with letters that are unknown, and token dropout then needs only the mask. */
static rt_status keep_only_mask(const rt_checkpoint *checkpoint, int64_t mask_id,
                                rt_network *network, rt_error *error) {
    const int64_t size = network->size.vocabulary;
    reset_order(&network->vocabulary, size);
    if (!network->token_dropout || mask_id == ESM_MASK) {
        return RT_OK;
    }
    if (mask_id < 0 || mask_id >= size || ESM_MASK >= size) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: token_dropout needs at least %d tokens, and a mask_token_id among them",
                       rt_checkpoint_path(checkpoint), ESM_TOKENS);
    }
    assign(&network->vocabulary, ESM_MASK, (int32_t)mask_id);
    return RT_OK;
}

rt_status vocabulary_read(rt_checkpoint *checkpoint, int64_t mask_id, rt_network *network,
                          rt_error *error) {
    const dimensions *size = &network->size;
    vocabulary *order = &network->vocabulary;
    order->ids = calloc(2 * (size_t)size->vocabulary, sizeof *order->ids);
    if (order->ids == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    order->tokens = order->ids + size->vocabulary;
    reset_order(order, size->vocabulary);
    /* A T5 model of text has a token for each letter too, and ProstT5 needs a prefix. */
    const bool is_other_t5 = size->architecture == PROT_T5 && size->vocabulary != T5_TOKENS;
    token_ids listed = {NULL};
    const rt_status status = is_other_t5 ? RT_OK : read_files(checkpoint, &listed, error);
    choose_order(listed.by_name, mask_id, size, order);
    json_decref(listed.by_name);
    RT_TRY(status);
    RT_TRY(order->fault[0] != '\0' ? keep_only_mask(checkpoint, mask_id, network, error) : RT_OK);
    for (int32_t token = 0; token < size->vocabulary; token++) {
        order->is_reordered = order->is_reordered || order->ids[token] != token;
    }
    if (order->is_reordered) {
        rt_checkpoint_note_correction(checkpoint, "ignored its vocabulary");
    }
    return rt_checkpoint_depend(checkpoint, order->ids,
                                (size_t)size->vocabulary * sizeof *order->ids, error);
}

rt_status vocabulary_declare(rt_checkpoint *checkpoint, const rt_network *network, const char *name,
                             rt_shape shape, rt_weight_use use, const rt_stored **stored,
                             rt_error *error) {
    const rt_shape *found = rt_checkpoint_shape(checkpoint, name);
    if (!network->vocabulary.is_reordered || found == NULL || !rt_shape_equal(found, &shape)) {
        *stored =
            rt_store_weight(network->weights, checkpoint, &name, 1, shape, use, RT_PRECISION_F32);
        return RT_OK;
    }
    const int64_t count = rt_shape_count(&shape);
    const int64_t width = count / shape.extent[0];
    float *by_id = malloc(2 * (size_t)count * sizeof *by_id);
    if (by_id == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    float *by_token = by_id + count;
    const rt_status status = rt_checkpoint_read(checkpoint, name, shape, by_id, error);
    if (status == RT_OK) {
        for (int64_t token = 0; token < shape.extent[0]; token++) {
            memcpy(by_token + token * width, by_id + network->vocabulary.ids[token] * width,
                   (size_t)width * sizeof *by_id);
        }
        *stored = rt_store_constant(network->weights, by_token, shape, use, RT_PRECISION_F32);
    }
    free(by_id);
    return status;
}

rt_status vocabulary_tokens_from(const rt_network *network, rt_setting ids, int32_t **tokens,
                                 int32_t *count, rt_error *error) {
    RT_TRY(tokens_from(ids, network->size.vocabulary, tokens, count, error));
    for (int32_t i = 0; i < *count; i++) {
        (*tokens)[i] = network->vocabulary.tokens[(*tokens)[i]];
    }
    return RT_OK;
}

rt_status vocabulary_restore_order(const rt_network *network, float *logits, int64_t rows,
                                   rt_error *error) {
    const int64_t size = network->size.vocabulary;
    float *by_token = malloc((size_t)size * sizeof *by_token);
    if (by_token == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    for (float *row = logits; row < logits + rows * size; row += size) {
        memcpy(by_token, row, (size_t)size * sizeof *row);
        for (int64_t token = 0; token < size; token++) {
            row[network->vocabulary.ids[token]] = by_token[token];
        }
    }
    free(by_token);
    return RT_OK;
}
