/* Checks on the names that end up in a path or a URL. */
#include "checkpoint/folder.h"
#include "hub/hub.h"

#define PLAIN "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."

bool hub_is_inner_path(const char *path) {
    for (const char *at = path; *at != '\0'; at++) {
        if ((unsigned char)*at < ' ' || *at == '\\') {
            return false;
        }
    }
    for (const char *part = path;; part++) {
        const size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") == length) {
            return false;
        }
        part += length;
        if (*part == '\0') {
            return part - path < HUB_NAME_SIZE;
        }
    }
}

bool hub_is_hexadecimal(const char *text, size_t digits) {
    return text != NULL && strspn(text, "0123456789abcdef") == digits && text[digits] == '\0';
}

void hub_append_escaped(char url[HUB_URL_SIZE], const char *text, const char *kept) {
    for (; *text != '\0'; text++) {
        const bool is_plain = strchr(PLAIN, *text) != NULL || strchr(kept, *text) != NULL;
        text_append(url, HUB_URL_SIZE, is_plain ? "%c" : "%%%02X", (unsigned char)*text);
    }
}

/* The length of an organisation's or a repository's name, or 0 if the Hub would not allow it. */
static size_t word_length(const char *text) {
    enum { LONGEST = 96 };
    const size_t length = strspn(text, PLAIN);
    const bool is_allowed = length > 0 && length <= LONGEST && strchr("-.", text[0]) == NULL &&
                            strchr("-.", text[length - 1]) == NULL &&
                            memmem(text, length, "--", 2) == NULL &&
                            memmem(text, length, "..", 2) == NULL;
    return is_allowed ? length : 0;
}

bool hub_parse_name(const char *typed, hub_name *name) {
    *name = (hub_name){.revision = "main"};
    const size_t owner = word_length(typed);
    const size_t model = owner > 0 && typed[owner] == '/' ? word_length(typed + owner + 1) : 0;
    if (model == 0 || strlen(typed) >= HUB_NAME_SIZE) {
        return false;
    }
    memcpy(name->repository, typed, owner + 1 + model);
    const char *rest = typed + owner + 1 + model;
    if (*rest == '/') {
        const size_t length = strcspn(++rest, "@");
        memcpy(name->folder, rest, length);
        rest += length;
        if (!hub_is_inner_path(name->folder)) {
            return false;
        }
        char *slash = strrchr(name->folder, '/');
        char *last = slash != NULL ? slash + 1 : name->folder;
        if (folder_is_weight_name(last)) {
            memcpy(name->file, last, strlen(last) + 1);
            *last = '\0';
        } else {
            text_append(name->folder, sizeof name->folder, "/");
        }
    }
    if (*rest == '@') {
        snprintf(name->revision, sizeof name->revision, "%s", rest + 1);
        return hub_is_inner_path(name->revision);
    }
    return *rest == '\0';
}
