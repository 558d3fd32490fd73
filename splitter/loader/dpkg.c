/* Whether dpkg is in the middle of replacing a library. It unpacks the common package before the families. */
#include "loader.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char DPKG_STATUS[] = "/var/lib/dpkg/status";
/* It exists while dpkg runs, and the status file is out of date for that long. */
static const char DPKG_JOURNAL[] = "/var/lib/dpkg/updates/tmp.i";

/* apt may run dpkg several times for one upgrade. In between, the package is unpacked and not yet configured. */
static bool is_unconfigured(const char *entry, const char *end)
{
    const char *next = memmem(entry, (size_t)(end - entry), "\n\n", 2);
    const size_t size = (size_t)((next ? next : end) - entry);
    return memmem(entry, size, " ok unpacked\n", strlen(" ok unpacked\n"))
           || memmem(entry, size, " half-installed\n", strlen(" half-installed\n"));
}

bool dpkg_is_installing(const char *package, int length, struct arena *arena)
{
    const char *heading = arena_text(arena, "Package: %.*s\nStatus: ", length, package);
    const int fd = heading ? open(DPKG_STATUS, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) : -1;
    if (fd < 0)
        return false;
    const off_t size = lseek(fd, 0, SEEK_END);
    char *status = size > 0 ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
    close(fd);
    if (status == MAP_FAILED)
        return false;
    bool installing = false;
    const char *end = status + size;
    for (const char *at = status; !installing && (at = memmem(at, (size_t)(end - at), heading, strlen(heading))); at++)
        installing = !access(DPKG_JOURNAL, F_OK) || is_unconfigured(at, end);
    munmap(status, (size_t)size);
    return installing;
}
