/* Chemical formulas, from text as people write it to the model's tokens and back. */
#ifndef RT_SUPERCON_FORMULA_H
#define RT_SUPERCON_FORMULA_H

#include "formats/rule_set.h"

#include <stdint.h>

enum {
    TOKEN_PAD,
    TOKEN_START,
    TOKEN_END,
    TOKEN_OPEN = 4,
    TOKEN_CLOSE = 5,
    TOKEN_SLASH = 16,
    TOKEN_BEFORE_ELEMENTS = 19,
    TOKEN_ZERO = 138,
    TOKEN_COUNT = 148,
    POSITIONS = 60,
    SLOTS = 12,
};

typedef struct formula {
    int32_t count;
    uint8_t numbers[SLOTS]; /* atomic, in order of appearance */
    double fractions[SLOTS];
    int32_t length;
    int32_t tokens[POSITIONS]; /* from START to END, and then PAD */
} formula;

/* Returns NULL, or why the text is no formula that the model takes. */
const char *formula_parse(const char *text, formula *parsed);

/* The same for what people write, which may name a family of compounds, as Bi2223 does. */
const char *formula_read(const char *text, rule_set *rules, formula *parsed);

/* The same for all spellings and multiples of one composition */
uint64_t formula_hash(const formula *given);

/* The text of the tokens before END. No token has more than 3 bytes. */
typedef struct formula_text {
    char text[3 * POSITIONS + 1];
} formula_text;
formula_text formula_text_of(const int32_t tokens[POSITIONS]);

#endif
