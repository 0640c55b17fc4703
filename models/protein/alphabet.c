#include "alphabet.h"

#include <stdlib.h>
#include <strings.h>

const char standard_letters[] = "ACDEFGHIKLMNPQRSTVWY";

enum { ESM_FIRST_LETTER = 4, ESMC_CHAIN_BREAK = 31, T5_FIRST_LETTER = 3 };
static const char esm_letters[] = "LAGVSERTIDPKQNFYMHWCXBUZO.-";
/* B, O, U and Z follow, but ProtT5 was trained with X in their place. */
static const char t5_letters[] = "ALGVSREDTIPKFQNYMHWCX";

static int32_t find_token(const char *letters, int32_t first, char letter) {
    const char *found = letter != '\0' ? strchr(letters, letter) : NULL;
    return found != NULL ? first + (int32_t)(found - letters) : -1;
}

int32_t esm_token(char letter) { return find_token(esm_letters, ESM_FIRST_LETTER, letter); }

char esm_letter(int32_t token) {
    const bool is_letter = token >= ESM_FIRST_LETTER && token < ESMC_CHAIN_BREAK;
    return (char)(is_letter           ? esm_letters[token - ESM_FIRST_LETTER]
                  : token == ESM_MASK ? '_'
                                      : '|');
}

int32_t alphabet_size(architecture which) {
    return which == PROT_T5 ? T5_FIRST_LETTER + (int32_t)strlen(t5_letters) : ESM_TOKENS;
}

const char *alphabet_token_name(architecture which, int32_t token, char text[TOKEN_TEXT]) {
    static const char *const esm_specials[] = {"<cls>", "<pad>", "<eos>", "<unk>"};
    static const char *const t5_specials[] = {"<pad>", "</s>", "<unk>"};
    if (which == PROT_T5 && token < T5_FIRST_LETTER) {
        return t5_specials[token];
    }
    if (which == PROT_T5) {
        snprintf(text, TOKEN_TEXT, "▁%c", t5_letters[token - T5_FIRST_LETTER]);
        return text;
    }
    text[0] = esm_letter(token);
    text[1] = '\0';
    return token < ESM_FIRST_LETTER                      ? esm_specials[token]
           : token == ESM_MASK                           ? "<mask>"
           : token == ESMC_CHAIN_BREAK && which == ESM_2 ? "<null_1>"
                                                         : text;
}

rt_status alphabet_check(const rt_network *network, rt_error *error) {
    return network->vocabulary.fault[0] == '\0'
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "%s, so rt does not know its letters; --tokens gives ids",
                         network->vocabulary.fault);
}

static int32_t letter_token(architecture which, char letter) {
    return which == PROT_T5 ? find_token(t5_letters, T5_FIRST_LETTER, letter) : esm_token(letter);
}

int32_t alphabet_encode(architecture which, const char *letters, bool keeps_gaps, int32_t *tokens,
                        changes *made, size_t *stray) {
    static const char mask[] = "<mask>";
    size_t last_residue = strlen(letters);
    while (last_residue > 0 && strchr("*-.", letters[last_residue - 1]) != NULL) {
        last_residue--;
    }
    int32_t count = 0;
    for (size_t at = 0; letters[at] != '\0'; at++) {
        const char letter =
            (char)(letters[at] >= 'a' && letters[at] <= 'z' ? letters[at] - 'a' + 'A'
                                                            : letters[at]);
        const int32_t token = letter_token(which, letter);
        if (letter == '-' || letter == '.') {
            tokens[count] = token;
            count += keeps_gaps;
            made->gaps += !keeps_gaps;
        } else if (token >= 0) {
            tokens[count++] = token;
        } else if ((letter >= 'A' && letter <= 'Z') || (letter == '*' && at < last_residue)) {
            tokens[count++] = letter_token(which, 'X');
            ++*(letter == '*' ? &made->stops : &made->rare);
        } else if (which != PROT_T5 && strncasecmp(letters + at, mask, strlen(mask)) == 0) {
            tokens[count++] = ESM_MASK;
            at += strlen(mask) - 1;
        } else if (which == ESM_C && (letter == '_' || letter == '|')) {
            tokens[count++] = letter == '_' ? ESM_MASK : ESMC_CHAIN_BREAK;
        } else if (letter != '*') {
            *stray = at;
            return -1;
        }
    }
    return count;
}

const char *stray_text(char letter, char text[STRAY_TEXT]) {
    if (letter > ' ' && letter < 0x7F) {
        snprintf(text, STRAY_TEXT, "'%c'", letter);
    } else {
        snprintf(text, STRAY_TEXT, "the byte 0x%02X", (unsigned char)letter);
    }
    return text;
}

int32_t alphabet_frame(architecture which, const int32_t *residues, int32_t count,
                       int32_t *tokens) {
    const int32_t first = first_residue(which);
    tokens[0] = ESM_START;
    memcpy(tokens + first, residues, (size_t)count * sizeof *tokens);
    tokens[first + count] = which == PROT_T5 ? T5_END : ESM_END;
    return first + count + 1;
}
