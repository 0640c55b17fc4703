/* Finds plugins and vets them. A library is never closed once opened: it may have started threads.
 */
#include "checkpoint/folder.h"
#include "runtime/runtime.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <sys/stat.h>

/* The size of a struct up to and including a member. */
#define SIZE_THROUGH(type, member) (offsetof(type, member) + sizeof(((type *)NULL)->member))

const found_plugin *plugins_find(const rt_runtime *runtime, const char *name) {
    const found_plugin *plugin = runtime->plugins;
    while (plugin != NULL && (plugin->info.name == NULL || strcmp(plugin->info.name, name) != 0)) {
        plugin = plugin->next;
    }
    return plugin;
}

const rt_task *plugin_task(const found_plugin *plugin, const char *name) {
    for (const rt_task *const *task = plugin->family.tasks; task != NULL && *task != NULL; task++) {
        if (strcmp((*task)->name, name) == 0) {
            return *task;
        }
    }
    return NULL;
}

static bool is_name(const char *name) {
    return name != NULL && name[0] != '\0' && strlen(name) < 48 &&
           name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")] == '\0';
}

static bool options_are_whole(const rt_option *const *options) {
    for (; options != NULL && *options != NULL; options++) {
        const rt_option *option = *options;
        if (option->size < SIZE_THROUGH(rt_option, is_operand) || !is_name(option->key) ||
            option->help == NULL) {
            return false;
        }
    }
    return true;
}

static bool backend_is_whole(const rt_backend *table) {
    return table->describe != NULL && table->open != NULL && table->close != NULL &&
           table->allocate != NULL && table->release != NULL && table->write != NULL &&
           table->read != NULL && table->compile != NULL && table->run != NULL &&
           table->discard != NULL && options_are_whole(table->options);
}

static bool family_is_whole(const rt_runtime *runtime, const rt_family *table) {
    if (table->tasks == NULL || table->recognise == NULL || table->load == NULL ||
        table->unload == NULL) {
        return false;
    }
    for (const char *const *file = table->files; file != NULL && *file != NULL; file++) {
        if (**file == '\0' || **file == '/' || strstr(*file, "..") != NULL) {
            return false;
        }
    }
    for (const rt_known_model *const *at = table->models; at != NULL && *at != NULL; at++) {
        if ((*at)->size < SIZE_THROUGH(rt_known_model, example) || (*at)->title == NULL) {
            return false;
        }
    }
    for (const rt_task *const *at = table->tasks; *at != NULL; at++) {
        const rt_task *task = *at;
        if (task->size < SIZE_THROUGH(rt_task, run) || !is_name(task->name) ||
            builtin_options(runtime->library, task->name) != NULL || task->summary == NULL ||
            task->run == NULL || (uint32_t)task->precision > RT_PRECISION_INT4 ||
            !options_are_whole(task->options)) {
            return false;
        }
    }
    return true;
}

static rt_status take_table(const rt_runtime *runtime, const rt_plugin *plugin, found_plugin *found,
                            rt_error *why) {
    rt_backend backend = {.size = sizeof backend};
    rt_family family = {.size = sizeof family};
    if (plugin->kind != RT_PLUGIN_BACKEND && plugin->kind != RT_PLUGIN_MODEL) {
        return RT_FAIL(why, RT_ERROR_INPUT, "it is of an unknown kind, %d", (int)plugin->kind);
    }
    const bool is_backend = plugin->kind == RT_PLUGIN_BACKEND;
    if (plugin->table != NULL) {
        sized_copy(is_backend ? (void *)&backend : (void *)&family, plugin->table);
    }
    if (is_backend ? !backend_is_whole(&backend) : !family_is_whole(runtime, &family)) {
        return RT_FAIL(why, RT_ERROR_INPUT,
                       "its table lacks a required function, or has a bad task or option");
    }
    if (!folder_add_family_files(family.files)) {
        return RT_FAIL(why, RT_ERROR_INPUT, "the families list too many files");
    }
    found->backend = backend;
    found->family = family;
    found->info.backend = is_backend ? &found->backend : NULL;
    found->info.family = is_backend ? NULL : &found->family;
    found->info.name = plugin->name;
    found->info.summary = plugin->summary != NULL ? plugin->summary : "";
    return RT_OK;
}

static rt_status vet(const rt_runtime *runtime, found_plugin *found, rt_error *why) {
    const rt_plugin *(*query)(const rt_host *);
    void *symbol = dlsym(found->handle, "rt_plugin_query");
    if (symbol == NULL) {
        return RT_FAIL(why, RT_ERROR_INPUT, "it does not export rt_plugin_query");
    }
    memcpy(&query, &symbol, sizeof query);
    const rt_plugin *plugin = query(runtime->library->host);
    if (plugin == NULL || plugin->size < SIZE_THROUGH(rt_plugin, abi_minor)) {
        return RT_FAIL(why, RT_ERROR_INPUT, "rt_plugin_query gave no description");
    }
    if (plugin->abi_major != RT_ABI_MAJOR || plugin->size < SIZE_THROUGH(rt_plugin, table) ||
        plugin->abi_minor > RT_ABI_MINOR || plugin->host_size > sizeof(rt_host)) {
        return RT_FAIL(why, RT_ERROR_INPUT, "it was built for ABI %u.%u, and this rt has %d.%d",
                       plugin->abi_major, plugin->abi_minor, RT_ABI_MAJOR, RT_ABI_MINOR);
    }
    if (!is_name(plugin->name) || builtin_options(runtime->library, plugin->name) != NULL) {
        return RT_FAIL(
            why, RT_ERROR_INPUT,
            "its name must be lower-case letters, digits and '_', and no core section's");
    }
    const found_plugin *earlier = plugins_find(runtime, plugin->name);
    if (earlier != NULL) {
        return RT_FAIL(why, RT_ERROR_INPUT, "the name '%s' is taken by %s", plugin->name,
                       earlier->info.path);
    }
    return take_table(runtime, plugin, found, why);
}

/* The loader maps a library without looking at its length, and would die of a short one. */
static bool is_truncated(const char *path) {
    FILE *file = fopen(path, "rbe");
    if (file == NULL) {
        return false;
    }
    ElfW(Ehdr) header;
    struct stat facts;
    const bool is_native =
        fread(&header, sizeof header, 1, file) == 1 &&
        memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_phentsize == sizeof(ElfW(Phdr)) &&
        fstat(fileno(file), &facts) == 0 && fseeko(file, (off_t)header.e_phoff, SEEK_SET) == 0;
    bool is_short = false;
    for (int32_t i = 0; is_native && !is_short && i < header.e_phnum; i++) {
        ElfW(Phdr) segment;
        is_short = fread(&segment, sizeof segment, 1, file) != 1 ||
                   segment.p_offset + segment.p_filesz > (uint64_t)facts.st_size;
    }
    fclose(file);
    return is_short;
}

/* Takes over `path`. Adds nothing for a library that is listed already under another path. */
static rt_status add_file(rt_runtime *runtime, char *path, const char *rejection, rt_error *error) {
    if (path != NULL && rejection == NULL && is_truncated(path)) {
        rejection = "the file is truncated";
    }
    void *handle = path != NULL && rejection == NULL ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    found_plugin **end = &runtime->plugins;
    for (; *end != NULL; end = &(*end)->next) {
        if (handle != NULL && (*end)->handle == handle) {
            free(path);
            return RT_OK;
        }
    }
    found_plugin *found = path != NULL ? calloc(1, sizeof *found) : NULL;
    if (found == NULL) {
        free(path);
        return RT_FAIL_MEMORY(error);
    }
    *end = found;
    found->handle = handle;
    found->info.size = sizeof found->info;
    found->info.path = path;
    rt_error why;
    if (rejection == NULL && handle == NULL) {
        rejection = dlerror();
        const size_t length = strlen(path);
        rejection +=
            strncmp(rejection, path, length) == 0 && rejection[length] == ':' ? length + 2 : 0;
    } else if (rejection == NULL && vet(runtime, found, &why) != RT_OK) {
        rejection = why.message;
    }
    if (rejection != NULL && (found->info.rejection = strdup(rejection)) == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    return RT_OK;
}

static int is_library(const struct dirent *entry) {
    const char *suffix = strrchr(entry->d_name, '.');
    return entry->d_name[0] != '.' && suffix != NULL && strcmp(suffix, ".so") == 0;
}

static int by_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* `name` is relative to the folder of `beside`. */
static rt_status add_folder(rt_runtime *runtime, const char *beside, const char *name,
                            rt_error *error) {
    char *given = name != NULL ? path_beside(beside, name) : NULL;
    if (given == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    struct dirent **entries = NULL;
    char *folder = realpath(given, NULL);
    const int count = folder != NULL ? scandir(folder, &entries, is_library, by_name) : -1;
    rt_status status = RT_OK;
    if (count < 0) {
        const char *reason = strerror(errno);
        status = errno == ENOMEM ? RT_FAIL_MEMORY(error)
                                 : add_file(runtime, strdup(given), reason, error);
    }
    for (int i = 0; i < count; i++) {
        if (status == RT_OK) {
            status =
                add_file(runtime, text_printf("%s/%s", folder, entries[i]->d_name), NULL, error);
        }
        free(entries[i]);
    }
    free(entries);
    free(folder);
    free(given);
    return status;
}

/* An empty item is skipped, and so never stands for the current folder. */
static rt_status add_folders(rt_runtime *runtime, const char *beside, const char *list,
                             rt_error *error) {
    const char *item;
    for (size_t length; list != NULL && (length = text_next_item(&list, ":,", &item)) > 0;) {
        char *name = strndup(item, length);
        const rt_status status = add_folder(runtime, beside, name, error);
        free(name);
        RT_TRY(status);
    }
    return RT_OK;
}

/* The user asked for this very file, so a fault in it is an error. */
static rt_status add_named_file(rt_runtime *runtime, rt_setting named, rt_error *error) {
    char *given = path_beside(named.file != NULL ? named.file : "", named.text);
    if (given == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    char *path = realpath(given, NULL);
    const char *reason = path == NULL ? strerror(errno) : NULL;
    free(given);
    if (path != NULL) {
        RT_TRY(add_file(runtime, path, NULL, error));
        reason = runtime->plugins->info.rejection;
    }
    return reason == NULL ? RT_OK
                          : RT_FAIL(error, RT_ERROR_INPUT, "%s: cannot load %s: %s", named.origin,
                                    named.text, reason);
}

rt_status plugins_discover(rt_runtime *runtime, rt_error *error) {
    const rt_setting file = runtime_setting(runtime, &option_plugin);
    if (file.given) {
        RT_TRY(add_named_file(runtime, file, error));
    }
    const rt_setting named = runtime_setting(runtime, &option_plugin_path);
    RT_TRY(add_folders(runtime, named.file != NULL ? named.file : "", named.text, error));
    RT_TRY(add_folders(runtime, "", secure_getenv("RT_PLUGIN_PATH"), error));
    Dl_info library;
    if (dladdr(runtime->library, &library) == 0) {
        return RT_FAIL(error, RT_ERROR_INTERNAL, "cannot tell which folder librt is in");
    }
    return add_folder(runtime, library.dli_fname, "rt/plugins", error);
}

void plugins_free(rt_runtime *runtime) {
    while (runtime->plugins != NULL) {
        found_plugin *plugin = runtime->plugins;
        runtime->plugins = plugin->next;
        free((char *)plugin->info.path);
        free((char *)plugin->info.rejection);
        free(plugin);
    }
}
