/* The kernel that was chosen for each op and shape on one kind of device, kept in a file for later
 * runs. Nothing here can fail: a choice that is lost is only made again.
 *
 * The text starts with a heading, which gives the format's version and all that a choice depends
 * on. Each further line is a key, a tab and the kernel's name, and then any notes after another
 * tab. Processes append whole lines, and the last for a key counts. */
#ifndef RT_PLUGINS_CHOICES_H
#define RT_PLUGINS_CHOICES_H

#include "rt/config.h"

enum { CHOICE_KEY_SIZE = 512, CHOICE_NAME_SIZE = 32 };

typedef struct choice {
    char key[CHOICE_KEY_SIZE], name[CHOICE_NAME_SIZE];
    bool is_used; /* by this run, or by the one that it goes on from */
} choice;

typedef struct choices {
    char heading[512];
    char *path; /* or NULL */
    choice *items;
    size_t count, capacity;
} choices;

/* Reads the file for `identity`, if there is one in the folder. Zeros are a set with no file. */
void choices_open(choices *all, const char *backend, const char *identity, rt_setting folder);
void choices_close(choices *all);

/* The kernel's name, or NULL. It lasts until the next change. */
const char *choices_find(choices *all, const char *key);

/* With notes, the choice goes in the file too. If another process has put one there meanwhile, that
 * stands instead, so that jobs which start together agree. */
void choices_set(choices *all, const char *key, const char *name, const char *notes);

/* As rt_backend's `choices` and `adopt_choices`. */
void choices_list(const choices *all, char *text, size_t size);
bool choices_adopt(choices *all, const char *text);

#endif
