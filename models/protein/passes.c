#include "passes.h"

#include "formats/names.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_REMEMBERED = 1 << 15, MOST_REMEMBERED_BYTES = 64 << 20 };

static pass **chain_of(pass_memory *memory, uint64_t hash) {
    return &memory->chains[hash % (sizeof memory->chains / sizeof(pass *))];
}

static void free_if_unwanted(pass *gone) {
    if (gone->users == 0 && !gone->is_remembered) {
        free(gone->values);
        free(gone->failure);
        free(gone);
    }
}

static void forget_oldest(pass_memory *memory) {
    pass *oldest = memory->oldest;
    pass **link = chain_of(memory, oldest->hash);
    while (*link != oldest) {
        link = &(*link)->next_alike;
    }
    *link = oldest->next_alike;
    memory->oldest = oldest->next_newer;
    memory->count--;
    memory->bytes -= oldest->bytes;
    oldest->is_remembered = false;
    free_if_unwanted(oldest);
}

static void remember(pass_memory *memory, pass *made) {
    while (memory->oldest != NULL && (memory->count >= MOST_REMEMBERED ||
                                      memory->bytes + made->bytes > MOST_REMEMBERED_BYTES)) {
        forget_oldest(memory);
    }
    pass **chain = chain_of(memory, made->hash);
    made->is_remembered = true;
    made->next_alike = *chain;
    *chain = made;
    *(memory->oldest != NULL ? &memory->newest->next_newer : &memory->oldest) = made;
    memory->newest = made;
    memory->count++;
    memory->bytes += made->bytes;
}

static bool are_equal(const pass_input *a, const pass_input *b) {
    return a->count == b->count && a->first_kept == b->first_kept && a->kept == b->kept &&
           a->only_masks == b->only_masks &&
           memcmp(a->tokens, b->tokens, (size_t)a->count * sizeof *a->tokens) == 0;
}

pass *passes_take(pass_memory *memory, pass_input in, size_t value_count, bool *is_new) {
    const size_t token_bytes = (size_t)in.count * sizeof *in.tokens;
    const uint64_t hash = hash_of(in.tokens, token_bytes);
    pass *found = *chain_of(memory, hash);
    while (found != NULL && (found->hash != hash || !are_equal(&found->in, &in))) {
        found = found->next_alike;
    }
    *is_new = found == NULL;
    if (*is_new) {
        found = malloc(sizeof *found + token_bytes);
        if (found == NULL) {
            return NULL;
        }
        in.tokens = memcpy(found + 1, in.tokens, token_bytes);
        *found = (pass){.in = in, .hash = hash, .bytes = token_bytes + value_count * sizeof(float)};
        remember(memory, found);
    }
    memory->bytes_in_use += found->users++ == 0 ? found->bytes : 0;
    return found;
}

void passes_hold(pass *held) { held->users++; }

void passes_release(pass_memory *memory, pass *held) {
    if (held != NULL) {
        memory->bytes_in_use -= --held->users == 0 ? held->bytes : 0;
        free_if_unwanted(held);
    }
}

void passes_forget(pass_memory *memory) {
    while (memory->oldest != NULL) {
        forget_oldest(memory);
    }
}
