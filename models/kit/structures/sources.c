#include "structures/sources.h"

#include "driver/spool.h"
#include "formats/names.h"
#include "structures/labels.h"
#include "structures/pdb.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_pdb(const char *name) {
    return spool_has_suffix(name, ".pdb") || spool_has_suffix(name, ".ent");
}

static bool is_mmcif(const char *name) {
    return spool_has_suffix(name, ".cif") || spool_has_suffix(name, ".mmcif") ||
           spool_has_suffix(name, ".bcif");
}

/* The name without its endings, and with what buffer_add_key escaped put back */
static void id_of(const char *path, char id[NAME_MAX + 1]) {
    const char *name = strrchr(path, '/') != NULL ? strrchr(path, '/') + 1 : path;
    const char *end = strrchr(name, '.');
    if (strlen(end) < 4 || tolower((unsigned char)end[1]) == 'b') {
        end -= 4;
    }
    size_t size = 0;
    for (; name < end && size < NAME_MAX; size++) {
        const bool is_escape =
            name[0] == '%' && isxdigit((unsigned char)name[1]) && isxdigit((unsigned char)name[2]);
        id[size] = (char)(is_escape ? strtol((char[]){name[1], name[2], '\0'}, NULL, 16) : name[0]);
        name += is_escape ? 3 : 1;
    }
    id[size] = '\0';
}

static rt_status read_file(const char *path, chains *set, rt_error *error) {
    if (is_mmcif(path)) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: " PDB_NOT_MMCIF, path);
    }
    char id[NAME_MAX + 1];
    id_of(path, id);
    return pdb_read(path, id, set, error);
}

static int is_listed(const struct dirent *entry) {
    return entry->d_name[0] != '.' && (is_pdb(entry->d_name) || is_mmcif(entry->d_name));
}

static int by_name(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static rt_status read_member(const char *folder, const char *name, chains *set, skips *skipped,
                             rt_error *error) {
    char path[PATH_MAX + NAME_MAX + 2];
    snprintf(path, sizeof path, "%s/%.*s.pdb", folder, (int)strcspn(name, "."), name);
    if (is_mmcif(name) && access(path, F_OK) == 0) {
        return RT_OK; /* it has been converted */
    }
    snprintf(path, sizeof path, "%s/%s", folder, name);
    const rt_status status = read_file(path, set, error);
    const rt_error cause = *error;
    return status == RT_ERROR_INPUT ? skips_add(skipped, error, "%s", cause.message) : status;
}

static rt_status read_folder(const char *path, chains *set, skips *skipped, rt_error *error) {
    struct dirent **entries;
    const int count = scandir(path, &entries, is_listed, by_name);
    if (count < 0) {
        return errno == ENOMEM ? RT_FAIL_MEMORY(error)
                               : RT_FAIL(error, RT_ERROR_INPUT, "%s: %s", path, strerror(errno));
    }
    rt_status status = RT_OK;
    for (int i = 0; i < count; i++) {
        status =
            status == RT_OK ? read_member(path, entries[i]->d_name, set, skipped, error) : status;
        free(entries[i]);
    }
    free(entries);
    return status;
}

static bool has_frame_atoms(const chains *set) {
    for (size_t index = 0; index < chains_count(set); index++) {
        const chain *each = chains_at(set, index);
        for (int32_t i = 0; i < each->count; i++) {
            if (point_is_known(chain_residue(each, i)->sugar) &&
                point_is_known(chain_residue(each, i)->base)) {
                return true;
            }
        }
    }
    return false;
}

rt_status structures_read(const char *path, chains *set, skips *skipped, rt_error *error) {
    const uint64_t skipped_before = skipped->count;
    struct stat facts;
    const bool is_folder = stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
    RT_TRY(is_folder                        ? read_folder(path, set, skipped, error)
           : is_pdb(path) || is_mmcif(path) ? read_file(path, set, error)
                                            : labels_read(path, set, skipped, error));
    set->has_frame_atoms = has_frame_atoms(set);
    return chains_count(set) > 0
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT, "%s: found no %s%s%s", input_name(path),
                         is_folder ? ".pdb file with RNA" : "usable row",
                         skipped->count > skipped_before ? "; the first: " : "",
                         skipped->count > skipped_before ? skipped->first : "");
}
