# A copy that interleaves two or four rows of narrow elements, as a lane with several terms needs them.

cdef enum:
    INTERLEAVED_BYTES = 16  # that the kernel takes from each row at a time


cdef void try_interleaving(Copy *copy, int64_t runs) noexcept:
    cdef int64_t rows = 0, width = 0, length = 1, size = copy.run_bytes
    cdef int at, down = -1, across = -1
    for at in range(copy.rank):
        if copy.axes[at].target == size and copy.axes[at].extent in (2, 4 // size):
            down, rows = at, copy.axes[at].extent
    for at in range(copy.rank if rows else 0):
        if copy.axes[at].source == size and copy.axes[at].target == rows * size:
            across, width = at, copy.axes[at].extent
    if width * size < INTERLEAVED_BYTES:
        return
    copy.interleaves, copy.along_source, copy.along_target, copy.inner = True, only(across), only(down), -1
    for at in range(copy.rank):
        if at != down and at != across and copy.axes[at].extent > length:
            copy.inner, length = at, copy.axes[at].extent
    cdef int64_t bands = runs // (rows * width)
    copy.starts = bands // length
    copy.runs = 3.0 * copy.starts + bands * (1 + rows * divide_up(width * size, INTERLEAVED_BYTES))
    copy.is_streamed = width * size >= 2 * VECTOR_BYTES


cdef uint64_t describe_interleaving(Arena arena, CopyCall *call, const Copy *copy) except? 0:
    """Returns the axis along which the kernel loops, as a set."""
    cdef const CopyAxis *down = &copy.axes[lowest(copy.along_target)]
    cdef int64_t *rows = <int64_t *>allocate(arena, down.extent * sizeof(int64_t))
    rows[0] = 0
    call.head.kernel, call.source_rows = machine.kernels.interleave, rows
    call.source_row_count = extend_offsets(rows, 1, 1, down.extent, down.source)
    call.target_row_count = copy.axes[lowest(copy.along_source)].extent
    if copy.inner < 0:
        return 0
    call.run_count = copy.axes[copy.inner].extent
    call.step = Offsets(copy.axes[copy.inner].source, copy.axes[copy.inner].target)
    call.head.reports *= call.run_count
    return only(copy.inner)
