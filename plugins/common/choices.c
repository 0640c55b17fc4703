#include "common/choices.h"

#include "cache_folder.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>
#include <zlib.h>

enum { FORMAT_VERSION = 1, MOST_CHOICES = 1 << 14 };

static choice *entry_for(choices *all, const char *key) {
    for (size_t i = 0; i < all->count; i++) {
        if (strcmp(all->items[i].key, key) == 0) {
            return &all->items[i];
        }
    }
    return NULL;
}

/* Says whether a choice that is in use has changed. */
static bool put(choices *all, const choice *given) {
    choice *entry = entry_for(all, given->key);
    if (entry != NULL) {
        const bool changes = entry->is_used && strcmp(entry->name, given->name) != 0;
        *entry = *given;
        return changes;
    }
    if (all->count == all->capacity) {
        const size_t capacity = 2 * all->capacity + 64;
        choice *items = realloc(all->items, capacity * sizeof *items);
        if (items == NULL) {
            return false;
        }
        all->items = items;
        all->capacity = capacity;
    }
    all->items[all->count++] = *given;
    return false;
}

/* Copies the printable ASCII at *text, and moves past it. False if there is none, or too much. */
static bool take_field(const char **text, char *field, size_t size) {
    size_t length = 0;
    for (; length + 1 < size && **text >= ' ' && **text <= '~'; ++*text) {
        field[length++] = **text;
    }
    field[length] = '\0';
    return length > 0 && (**text == '\t' || **text == '\n');
}

static bool take_text(choices *all, const char *text, bool is_used) {
    bool has_changed = false;
    if (all->heading[0] == '\0' || strncmp(text, all->heading, strlen(all->heading)) != 0) {
        return false;
    }
    for (const char *end; all->count < MOST_CHOICES && (end = strchr(text, '\n')) != NULL;
         text = end + 1) {
        choice found = {.is_used = is_used};
        if (take_field(&text, found.key, sizeof found.key) && *text++ == '\t' &&
            take_field(&text, found.name, sizeof found.name)) {
            has_changed |= put(all, &found);
        }
    }
    return has_changed;
}

static void read_file(choices *all) {
    FILE *file = all->path != NULL ? fopen(all->path, "re") : NULL;
    if (file == NULL) {
        return;
    }
    char *text = NULL;
    if (getdelim(&text, &(size_t){0}, '\0', file) > 0) {
        /* What follows a zero byte or another heading would never be read, so it starts afresh. */
        if (feof(file) && strncmp(text, all->heading, strlen(all->heading)) == 0) {
            take_text(all, text, false);
        } else {
            unlink(all->path);
        }
    }
    free(text);
    fclose(file);
}

void choices_open(choices *all, const char *backend, const char *identity, rt_setting folder) {
    *all = (choices){.path = NULL};
    snprintf(all->heading, sizeof all->heading, "# rt kernel choices, version %d: %.440s\n",
             FORMAT_VERSION, identity);
    for (char *at = all->heading; at[1] != '\0'; at++) {
        *at = (char)(*at >= ' ' && *at <= '~' ? *at : '?');
    }
    char name[64];
    snprintf(name, sizeof name, "%s-%08lx.tsv", backend,
             crc32(0, (const Bytef *)all->heading, (uInt)strlen(all->heading)));
    all->path = cache_folder_path(folder, name);
    read_file(all);
}

void choices_close(choices *all) {
    free(all->path);
    free(all->items);
}

const char *choices_find(choices *all, const char *key) {
    choice *entry = entry_for(all, key);
    if (entry == NULL) {
        return NULL;
    }
    entry->is_used = true;
    return entry->name;
}

/* Takes the choice for this key that another process has put in the file, if there is one. */
static bool take_latest(choices *all, choice *made) {
    choices latest = {.path = all->path};
    memcpy(latest.heading, all->heading, sizeof latest.heading);
    read_file(&latest);
    const choice *known = entry_for(all, made->key);
    const choice *found = entry_for(&latest, made->key);
    const bool is_new = found != NULL && (known == NULL || strcmp(known->name, found->name) != 0);
    if (is_new) {
        memcpy(made->name, found->name, sizeof made->name);
    }
    free(latest.items);
    return is_new;
}

/* The heading in a new file, and the end of a line that was cut short. */
static const char *text_before_line(const choices *all, int file) {
    const off_t size = lseek(file, 0, SEEK_END);
    char last = '\n';
    return size == 0                                              ? all->heading
           : pread(file, &last, 1, size - 1) == 1 && last != '\n' ? "\n"
                                                                  : "";
}

void choices_set(choices *all, const char *key, const char *name, const char *notes) {
    choice made = {.is_used = true};
    snprintf(made.key, sizeof made.key, "%s", key);
    snprintf(made.name, sizeof made.name, "%s", name);
    int file = -1;
    if (notes != NULL && all->path != NULL) {
        cache_folder_make(all->path);
        file = open(all->path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    }
    if (file >= 0) {
        flock(file, LOCK_EX);
        if (!take_latest(all, &made)) {
            dprintf(file, "%s%s\t%s\t%s\n", text_before_line(all, file), key, name, notes);
        }
        close(file);
    }
    put(all, &made);
}

void choices_list(const choices *all, char *text, size_t size) {
    size_t length = 0;
    text[0] = '\0';
    for (size_t i = 0; i < all->count; i++) {
        const choice *each = &all->items[i];
        const int more = each->is_used
                             ? snprintf(text + length, size - length, "%s%s\t%s\n",
                                        length == 0 ? all->heading : "", each->key, each->name)
                             : 0;
        length += (size_t)more < size - length ? (size_t)more : 0;
        text[length] = '\0';
    }
}

bool choices_adopt(choices *all, const char *text) { return take_text(all, text, true); }
