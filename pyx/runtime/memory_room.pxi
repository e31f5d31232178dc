# How much more memory the process may take. A limit can be set at any time, so each is read again.

from posix.fcntl cimport O_CLOEXEC, O_RDONLY, open as open_file
from posix.resource cimport RLIM_INFINITY, RLIMIT_AS, RLIMIT_DATA, getrlimit, rlimit
from posix.unistd cimport close, read

from shapetools._runtime import cgroups

cdef enum:
    MAX_LIMIT_FILES = 32
    REREAD_NS = 100_000_000  # reading the files takes as long as writing a result of a megabyte


# The fields of /proc/self/statm.
cdef struct Pages:
    int64_t mapped, resident, shared, text, unused, data


cdef int64_t PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
cdef int64_t PHYSICAL_BYTES = os.sysconf("SC_PHYS_PAGES") * PAGE_BYTES
cdef list limit_file_names
cdef const char *limit_files[MAX_LIMIT_FILES + 1]
cdef int64_t resident_room, next_reading


cdef void _read_numbers(const char *path, int64_t *numbers, int count) noexcept nogil:
    """A number that the file lacks is left as it was."""
    cdef char text[256]
    cdef char *start = text
    cdef char *end
    cdef int64_t number
    cdef int at, file = open_file(path, O_RDONLY | O_CLOEXEC)
    if file < 0:
        return
    text[max(read(file, text, sizeof(text) - 1), 0)] = 0
    close(file)
    for at in range(count):
        number = strtoll(start, &end, 10)
        if end != start:
            numbers[at], start = number, end


cdef Pages _pages_in_use() noexcept nogil:
    cdef Pages pages = Pages(0, 0, 0, 0, 0, 0)
    _read_numbers("/proc/self/statm", <int64_t *>&pages, 6)
    return pages


cdef int64_t _resident_room() noexcept nogil:
    """Under physical memory and the control groups. Mapped files do not count: the system can drop them."""
    cdef int64_t limit, least = PHYSICAL_BYTES
    cdef const char **path = limit_files
    cdef Pages pages
    if nanoseconds() >= atomic_load(&next_reading):
        while path[0]:
            limit = INT64_MAX
            _read_numbers(path[0], &limit, 1)
            least = min(least, limit)
            path += 1
        pages = _pages_in_use()
        atomic_store(&resident_room, least - (pages.resident - pages.shared) * PAGE_BYTES)
        atomic_store(&next_reading, nanoseconds() + REREAD_NS)
    return atomic_load(&resident_room)


cdef int64_t _resource_limit(int resource) noexcept nogil:
    cdef rlimit limit
    if getrlimit(resource, &limit) or limit.rlim_cur == RLIM_INFINITY:
        return INT64_MAX
    return limit.rlim_cur


cdef int64_t memory_room() noexcept nogil:
    """The bytes that are left under physical memory, the control groups and the resource limits."""
    cdef int64_t room = _resident_room()
    cdef int64_t mapped_limit = _resource_limit(RLIMIT_AS), data_limit = _resource_limit(RLIMIT_DATA)
    cdef Pages pages
    if min(mapped_limit, data_limit) < INT64_MAX:
        pages = _pages_in_use()
        room = min(room, mapped_limit - pages.mapped * PAGE_BYTES, data_limit - pages.data * PAGE_BYTES)
    return max(room, 0)


def watch_limit_files(list names):
    """Take the control groups' memory limits from these files. Only for when no call is running."""
    global limit_file_names
    limit_file_names = names[:MAX_LIMIT_FILES]
    for at, name in enumerate(limit_file_names):
        limit_files[at] = <bytes>name
    limit_files[len(limit_file_names)] = NULL
    atomic_store(&next_reading, 0)


watch_limit_files(cgroups.memory_limit_files())
