/* What Linux says this process may use. */
#include "cpu.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* Copies what follows `label` on the first line that starts with it. */
static bool find_line(const char *folder, const char *name, const char *label, char *rest,
                      size_t size) {
    char line[2 * PATH_MAX];
    snprintf(line, sizeof line, "%s/%s", folder, name);
    FILE *file = fopen(line, "re");
    if (file == NULL) {
        return false;
    }
    bool found = false;
    while (!found && fgets(line, sizeof line, file) != NULL) {
        found = strncmp(line, label, strlen(label)) == 0;
    }
    fclose(file);
    if (found) {
        const char *start = line + strlen(label);
        start += strspn(start, " \t:");
        snprintf(rest, size, "%.*s", (int)strcspn(start, "\n"), start);
    }
    return found;
}

/* NaN if there is none, as for "max". fmin passes over a NaN. */
static double find_number(const char *folder, const char *name, const char *label, int32_t column) {
    char text[64];
    if (!find_line(folder, name, label, text, sizeof text)) {
        return NAN;
    }
    char *end = text;
    long long number = -1;
    for (int32_t i = 0; i <= column; i++) {
        const char *start = end;
        number = strtoll(start, &end, 10);
        number = end == start ? -1 : number;
    }
    return number < 0 ? NAN : (double)number;
}

void machine_name(char *name, size_t size) {
    if (!find_line("/proc", "cpuinfo", "model name", name, size)) {
        snprintf(name, size, "processor");
    }
}

typedef double group_limit(const char *folder);

/* The lowest limit of a control group and those above it. */
static double lowest_upward(const char *controllers, const char *group, group_limit *limit) {
    char folder[PATH_MAX];
    const int root = snprintf(folder, sizeof folder, "/sys/fs/cgroup/%.64s", controllers);
    snprintf(folder + root, sizeof folder - (size_t)root, "%s", group);
    double lowest = limit(folder);
    for (char *slash; (slash = strrchr(folder + root, '/')) != NULL;) {
        *slash = '\0';
        lowest = fmin(lowest, limit(folder));
    }
    return lowest;
}

/* A line is "ID:CONTROLLERS:GROUP". Version 2 has one line, with no controllers. */
static double lowest_of_groups(group_limit *limit) {
    double lowest = NAN;
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (file == NULL) {
        return lowest;
    }
    for (char line[PATH_MAX / 2]; fgets(line, sizeof line, file) != NULL;) {
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':');
        char *group = controllers != NULL ? strchr(controllers + 1, ':') : NULL;
        if (group != NULL) {
            *group = '\0';
            lowest = fmin(lowest, lowest_upward(controllers + 1, group + 1, limit));
        }
    }
    fclose(file);
    return lowest;
}

static double group_threads(const char *folder) {
    return fmin(find_number(folder, "cpu.max", "", 0) / find_number(folder, "cpu.max", "", 1),
                find_number(folder, "cpu.cfs_quota_us", "", 0) /
                    find_number(folder, "cpu.cfs_period_us", "", 0));
}

/* Cached file pages give way to new memory, so only anonymous memory counts as used. Over
 * memory.high a process is not killed, but throttled until it hardly runs. */
static double group_free_bytes(const char *folder) {
    return fmin(
        fmin(find_number(folder, "memory.max", "", 0), find_number(folder, "memory.high", "", 0)) -
            find_number(folder, "memory.stat", "anon ", 0),
        find_number(folder, "memory.limit_in_bytes", "", 0) -
            find_number(folder, "memory.stat", "total_rss ", 0));
}

int32_t machine_processors(void) {
    cpu_set_t allowed[8]; /* for the 8,192 that Linux can have */
    return sched_getaffinity(0, sizeof allowed, allowed) == 0 ? CPU_COUNT_S(sizeof allowed, allowed)
                                                              : 1;
}

/* Job scripts set OMP_NUM_THREADS to limit all their programs at once. */
int32_t machine_threads(void) {
    const char *limit = getenv("OMP_NUM_THREADS");
    const long asked = limit != NULL ? strtol(limit, NULL, 10) : 0;
    const double most = fmin(machine_processors(), floor(lowest_of_groups(group_threads)));
    return (int32_t)fmax(1, asked > 0 ? fmin(most, (double)asked) : most);
}

static double process_free_bytes(unsigned resource, const char *used) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
        return NAN;
    }
    return (double)limit.rlim_cur - 1024 * find_number("/proc/self", "status", used, 0);
}

double machine_address_space(void) {
    return fmin(process_free_bytes(RLIMIT_AS, "VmSize"), process_free_bytes(RLIMIT_DATA, "VmData"));
}

uint64_t machine_free_bytes(void) {
    double bytes = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    bytes = fmin(bytes, 1024 * find_number("/proc", "meminfo", "MemAvailable", 0));
    bytes = fmin(bytes, lowest_of_groups(group_free_bytes));
    bytes = fmin(bytes, machine_address_space());
    /* The rest is left for stacks, page tables and the host side of a task. */
    return (uint64_t)fmax(0, 0.95 * bytes - 32e6);
}
