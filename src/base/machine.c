/* A limit may be set on the process's own cgroup or on any above it, and the lowest holds. Inside a
 * container the upper folders may be all that is mounted, so missing ones are passed over. */
#include "base/machine.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Its number `at`, counted from 0; infinite for "max", a negative number or a missing file. */
static double read_number(const char *folder, const char *name, int at) {
    char path[PATH_MAX], text[64], *rest = text;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    bool is_read = file && fgets(text, sizeof text, file);
    if (file)
        fclose(file);
    for (; is_read && at > 0 && rest; at--)
        strsep(&rest, " ");
    long long number = is_read && rest ? strtoll(rest, NULL, 10) : 0;
    return number > 0 ? (double)number : INFINITY;
}

typedef double (*limit_fn)(const char *folder, bool is_version_1);

static double memory_limit(const char *folder, bool is_version_1) {
    return read_number(folder, is_version_1 ? "memory.limit_in_bytes" : "memory.max", 0);
}

static double core_limit(const char *folder, bool is_version_1) {
    double quota = read_number(folder, is_version_1 ? "cpu.cfs_quota_us" : "cpu.max", 0);
    return isinf(quota)
               ? quota
               : quota / read_number(folder, is_version_1 ? "cpu.cfs_period_us" : "cpu.max",
                                     !is_version_1);
}

static bool lists(char *names, const char *wanted) {
    for (const char *name; (name = strsep(&names, ","));)
        if (strcmp(name, wanted) == 0)
            return true;
    return false;
}

static double lowest_limit(const char *root, const char *controller, limit_fn limit) {
    char folder[PATH_MAX], line[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/proc/self/cgroup", root);
    FILE *groups = fopen(folder, "re");
    double lowest = INFINITY;
    while (groups && fgets(line, sizeof line, groups)) {
        char *rest = line; /* NUMBER:CONTROLLERS:PATH, with no controllers in version 2 */
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        bool is_version_1 = controllers && *controllers;
        if (!group || (is_version_1 && !lists(controllers, controller)))
            continue;
        for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
            *end = '\0';
            snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root,
                     is_version_1 ? controller : "", group);
            lowest = fmin(lowest, limit(folder, is_version_1));
        }
    }
    if (groups)
        fclose(groups);
    return lowest;
}

size_t ldx_usable_cores(const char *root) {
    cpu_set_t cores;
    double count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    return (size_t)fmax(fmin(count, ceil(lowest_limit(root, "cpu", core_limit))), 1);
}

uint64_t ldx_usable_memory(const char *root) {
    double bytes = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    return (uint64_t)fmin(bytes, lowest_limit(root, "memory", memory_limit));
}
