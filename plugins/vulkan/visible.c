#include "visible.h"

#include "rt/backend.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { NVIDIA = 0x10DE, AMD = 0x1002, INTEL = 0x8086 };

/* A maker's second variable picks from what its first has left. */
static const struct {
    const char *name;
    uint32_t maker;
} variables[] = {{"CUDA_VISIBLE_DEVICES", NVIDIA},
                 {"ROCR_VISIBLE_DEVICES", AMD},
                 {"HIP_VISIBLE_DEVICES", AMD},
                 {"ZE_AFFINITY_MASK", INTEL}};
enum { VARIABLE_COUNT = sizeof variables / sizeof variables[0] };

typedef struct card_list {
    const card_identity *items[MOST_CARDS];
    size_t count;
} card_list;

bool is_same_card(const card_identity *a, const card_identity *b) {
    return a->maker == b->maker &&
           (a->address >= 0 && b->address >= 0 ? a->address == b->address
                                               : strcmp(a->uuid, b->uuid) == 0);
}

static bool has_card(const card_list *list, const card_identity *card) {
    bool has = false;
    for (size_t i = 0; i < list->count; i++) {
        has = has || list->items[i] == card;
    }
    return has;
}

static bool comes_before(const card_identity *a, const card_identity *b) {
    return a->rank != b->rank ? a->rank > b->rank : a->address < b->address;
}

/* As the maker's own tools number them: discrete cards first, by their PCI addresses. Vulkan's
 * order is another, since the loader and Mesa put the display's card first. */
static card_list cards_of(uint32_t maker, const card_identity *cards, size_t count) {
    card_list list = {.count = 0};
    for (const card_identity *card = cards; card < cards + count; card++) {
        if (card->maker == maker && card->rank != RT_RANK_SOFTWARE) {
            size_t place = list.count++;
            for (; place > 0 && comes_before(card, list.items[place - 1]); place--) {
                list.items[place] = list.items[place - 1];
            }
            list.items[place] = card;
        }
    }
    return list;
}

/* An item is a number, which may go on with .TILE, or the start of a UUID. NULL unless it is
 * certain which card that is. */
static const card_identity *find_card(const card_list *list, const char *item, size_t length) {
    const card_identity *found = NULL;
    size_t matches = 0;
    bool is_ordered = true;
    for (size_t i = 0; i < list->count; i++) {
        is_ordered = is_ordered && (list->items[i]->address >= 0 || list->count == 1);
        if (length > strlen("GPU-") && strncasecmp(list->items[i]->uuid, item, length) == 0) {
            found = list->items[i];
            matches++;
        }
    }
    if (strspn(item, "0123456789") > 0 && strspn(item, "0123456789.") == length) {
        const unsigned long number = strtoul(item, NULL, 10);
        return is_ordered && number < list->count ? list->items[number] : NULL;
    }
    return matches == 1 ? found : NULL;
}

/* As in CUDA, the list ends at the first item that names no card, such as -1 or NoDevFiles. */
static card_list pick(const card_list *from, const char *text) {
    card_list picked = {.count = 0};
    for (;;) {
        text += strspn(text, " ");
        const size_t length = strcspn(text, ", ");
        const card_identity *card = find_card(from, text, length);
        if (card == NULL) {
            return picked;
        }
        if (!has_card(&picked, card)) {
            picked.items[picked.count++] = card;
        }
        text += length + strspn(text + length, " ");
        text += *text == ',';
    }
}

static card_list named_cards(uint32_t maker, const card_identity *cards, size_t count) {
    card_list list = cards_of(maker, cards, count);
    bool is_named = false;
    for (size_t i = 0; i < VARIABLE_COUNT; i++) {
        const char *value = getenv(variables[i].name);
        if (value != NULL && variables[i].maker == maker) {
            list = pick(&list, value);
            is_named = true;
        }
    }
    if (is_named) {
        return list;
    }
    /* HIP heeds CUDA's variable too, and some schedulers set only that, whoever made the cards. */
    const char *value = getenv(variables[0].name);
    return pick(&list, value != NULL && cards_of(NVIDIA, cards, count).count == 0 ? value : "");
}

visible_cards find_visible(const card_identity *cards, size_t count) {
    visible_cards visible = {.count = 0};
    for (size_t i = 0; i < VARIABLE_COUNT; i++) {
        const char *value = getenv(variables[i].name);
        const size_t used = strlen(visible.variables);
        if (value != NULL) {
            snprintf(visible.variables + used, sizeof visible.variables - used, "%s%s='%.90s'",
                     used > 0 ? ", " : "", variables[i].name, value);
            visible.names_a_card = visible.names_a_card || value[0] != '\0';
        }
    }
    bool is_listed[MOST_CARDS] = {false};
    for (size_t i = 0; i < count; i++) {
        const card_list named = visible.variables[0] == '\0' || cards[i].rank == RT_RANK_SOFTWARE
                                    ? (card_list){{&cards[i]}, 1}
                                    : named_cards(cards[i].maker, cards, count);
        for (size_t k = 0; k < named.count; k++) {
            const size_t place = (size_t)(named.items[k] - cards);
            if (!is_listed[place]) {
                is_listed[place] = true;
                visible.places[visible.count++] = place;
            }
        }
    }
    return visible;
}
