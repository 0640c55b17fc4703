/* Which of a node's cards this job may open. Vulkan's drivers show them all, whatever the
 * variables by which a scheduler or a user hands cards out. */
#ifndef RT_VULKAN_VISIBLE_H
#define RT_VULKAN_VISIBLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MOST_CARDS = 64, UUID_TEXT = sizeof "GPU-00000000-0000-0000-0000-000000000000" };

typedef struct card_identity {
    uint32_t maker; /* its PCI vendor id */
    int32_t rank;
    int64_t address;      /* on the PCI bus, or -1 if the driver does not say */
    char uuid[UUID_TEXT]; /* as nvidia-smi -L writes it */
} card_identity;

/* Whether two drivers show one card. */
bool is_same_card(const card_identity *a, const card_identity *b);

typedef struct visible_cards {
    size_t places[MOST_CARDS]; /* among those given, in the order of the variables */
    size_t count;
    char variables[512]; /* those that are set, as NAME='VALUE' */
    bool names_a_card;   /* one of them is not empty */
} visible_cards;

/* With no variable set, every card is visible. With any, only the cards that are named are, and
 * software devices. */
visible_cards find_visible(const card_identity *cards, size_t count);

#endif
