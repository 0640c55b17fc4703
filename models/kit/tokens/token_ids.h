/* The vocabulary files of transformers' tokenizers. */
#ifndef RT_KIT_TOKEN_IDS_H
#define RT_KIT_TOKEN_IDS_H

#include "rt/checkpoint.h"

#include <jansson.h>

/* Start it as zeros, and release `by_name` whatever happens. A token with two ids is an error. */
typedef struct token_ids {
    json_t *by_name; /* {token: id} */
} token_ids;

/* vocab.txt: a token on each line, whose number from 0 is its id. */
rt_status token_ids_add_lines(token_ids *ids, const char *path, rt_error *error);

/* tokenizer.json, or a plain {token: id} such as added_tokens.json */
rt_status token_ids_add_json(token_ids *ids, const char *path, rt_error *error);

/* SentencePiece's spiece.model */
rt_status token_ids_add_pieces(token_ids *ids, const char *path, rt_error *error);

/* Adds all of those files that the model has. */
rt_status token_ids_read(token_ids *ids, const rt_checkpoint *checkpoint, rt_error *error);

#endif
