/* A token model's loading, vocabulary and tokenizer. */
#include "tokens/network.h"

#include "driver/merge.h"
#include "tokens/heatmap.h"

#include <inttypes.h>
#include <strings.h>

void network_start(kit_network *network, const kit_token_model *type, void *model,
                   const rt_load *request) {
    *network = (kit_network){.type = type,
                             .model = model,
                             .device = request->device,
                             .precision = request->precision,
                             .token_letters = 1,
                             .start = -1,
                             .end = -1,
                             .mask = -1};
    memset(network->letters, -1, sizeof network->letters);
}

void network_free(kit_network *network) {
    for (int64_t id = 0; network->token_names != NULL && id < network->vocabulary; id++) {
        free(network->token_names[id]);
    }
    free(network->token_names);
}

rt_status kit_merge(const rt_merge_request *request, bool *is_own, rt_error *error) {
    const merge_format formats[] = {{HEATMAP_FORMAT, .combine = heatmap_combine}, {.name = NULL}};
    return merge_with(formats, request, is_own, error);
}

rt_status network_require_head(const kit_network *network, rt_error *error) {
    return network->has_head
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "this %s model has no language-model head, so it can only embed",
                         network->name);
}

rt_status network_require_contacts(const kit_network *network, rt_error *error) {
    if (network->contacts_fault != NULL) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s", network->contacts_fault);
    }
    return network->contact_weight != NULL
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT, "this %s model has no contact head", network->name);
}

rt_status network_require_letters(const kit_network *network, rt_error *error) {
    return network->vocabulary_fault[0] == '\0'
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "%s, so rt does not know its letters; --tokens gives ids",
                         network->vocabulary_fault);
}

/* Tokens */

const molecule *network_molecule(const kit_network *network) {
    static const molecule molecules[] = {
        [KIT_PROTEIN] = {"protein", "proteins", "residue", "ACDEFGHIKLMNPQRSTVWY", 'X'},
        [KIT_DNA] = {"sequence", "sequences", "base", "ACGT", 'N'},
        [KIT_RNA] = {"sequence", "sequences", "base", "ACGU", 'N'},
    };
    return &molecules[network->molecule];
}

rt_status kit_name_token(kit_network *network, int32_t id, const char *name, rt_error *error) {
    if (network->token_names == NULL) {
        network->token_names = calloc((size_t)network->vocabulary, sizeof(char *));
    }
    char *copy = network->token_names != NULL ? strdup(name) : NULL;
    if (copy == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    free(network->token_names[id]);
    network->token_names[id] = copy;
    name += strncmp(name, "▁", strlen("▁")) == 0 ? strlen("▁") : 0;
    if (strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-.|") == 1 && name[1] == '\0') {
        network->letters[(uint8_t)name[0]] = id;
    }
    return RT_OK;
}

int32_t kit_letters(const kit_network *network, kit_text *text, int32_t *tokens) {
    static const char mask[] = "<mask>";
    const char *letters = text->letters;
    const int32_t unknown = network->letters[(uint8_t)network_molecule(network)->unknown];
    size_t end = text->count; /* before any trailing stops and gaps */
    while (end > 0 && strchr("*-.", letters[end - 1]) != NULL) {
        end--;
    }
    int32_t count = 0;
    for (size_t at = 0; at < text->count; at++) {
        const int letter = letters[at] >= 'a' && letters[at] <= 'z' ? letters[at] - 'a' + 'A'
                                                                    : (uint8_t)letters[at];
        const bool is_unknown = (letter >= 'A' && letter <= 'Z') || (letter == '*' && at < end);
        if ((letter == '-' || letter == '.') && !text->keeps_gaps) {
            text->gaps++;
        } else if (letter < 128 && network->letters[letter] >= 0) {
            tokens[count++] = network->letters[letter];
        } else if (is_unknown && unknown >= 0) {
            tokens[count++] = unknown;
            ++*(letter == '*' ? &text->stops : &text->unknowns);
        } else if (network->mask >= 0 && strncasecmp(letters + at, mask, strlen(mask)) == 0) {
            tokens[count++] = network->mask;
            at += strlen(mask) - 1;
        } else if (letter != '*' || at < end) {
            text->stray = at;
            return -1;
        }
    }
    return count;
}

int32_t network_frame(const kit_network *network, const int32_t *tokens, int32_t count,
                      int32_t *framed) {
    const int32_t first = network_first_row(network);
    framed[0] = network->start;
    memcpy(framed + first, tokens, (size_t)count * sizeof *tokens);
    framed[first + count] = network->end;
    return first + count + (network->end >= 0);
}

rt_status network_read_tokens(const kit_network *network, rt_setting list, int32_t **tokens,
                              int32_t *count, rt_error *error) {
    *count = 0;
    *tokens = calloc(strlen(list.text), sizeof **tokens);
    if (*tokens == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    for (int64_t token; rt_list_next(&list.text, &token);) {
        if (token < 0 || token >= network->vocabulary) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s: item %d is %" PRId64 "; expected a token from 0 to %" PRId64,
                           list.origin, *count + 1, token, network->vocabulary - 1);
        }
        (*tokens)[(*count)++] = (int32_t)token;
    }
    return network->most_tokens == 0 || *count <= network->most_tokens
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT, "%s: this model takes at most %" PRId64 " tokens",
                         list.origin, network->most_tokens);
}
