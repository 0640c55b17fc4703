/* Letters and token ids. */
#ifndef RT_PROTEIN_ALPHABET_H
#define RT_PROTEIN_ALPHABET_H

#include "network.h"

enum { ESM_START = 0, ESM_END = 2, ESM_MASK = 32, ESM_TOKENS = 33, ESMC_ROWS = 64 };
enum { T5_END = 1, T5_TOKENS = 128 };

/* The twenty amino acids */
extern const char standard_letters[];

/* What was changed on the way to tokens. The counts add up over calls. */
typedef struct changes {
    uint64_t rare;  /* letters that the model lacks, read as X */
    uint64_t stops; /* '*' before the end, read as X */
    uint64_t gaps;  /* dropped */
} changes;

/* Fails if the model's vocabulary is not the protein alphabet. */
rt_status alphabet_check(const rt_network *network, rt_error *error);

/* Writes a token for each residue, at most one for each letter, and gives their number. If a
 * character is no residue it gives −1, and that character's index as `stray`. */
int32_t alphabet_encode(architecture which, const char *letters, bool keeps_gaps, int32_t *tokens,
                        changes *made, size_t *stray);

/* Such as "'0'" or "the byte 0xC3" */
#define STRAY_TEXT 16
const char *stray_text(char letter, char text[STRAY_TEXT]);

/* Puts the start and end tokens round residues. Gives the count; `tokens` needs room for two more.
 */
int32_t alphabet_frame(architecture which, const int32_t *residues, int32_t count, int32_t *tokens);

/* The index of the first residue among those tokens */
static inline int32_t first_residue(architecture which) { return which == PROT_T5 ? 0 : 1; }

/* For ESM models. −1 if the upper-case letter has no token. */
int32_t esm_token(char letter);
char esm_letter(int32_t token);

/* The tokens that rt uses are the first so many. */
int32_t alphabet_size(architecture which);

/* As the published vocabulary spells one of those */
#define TOKEN_TEXT 8
const char *alphabet_token_name(architecture which, int32_t token, char text[TOKEN_TEXT]);

#endif
