# The product kernel: a tile of sums stays in registers while two inputs stream past.
#
# With COLUMN_LANES it is the usual matrix-product tile, and one element of the first input meets a vector
# of the second. With ITEM_LANES it does as many small products at once as there are lanes, and with
# DEPTH_LANES it does dot products. A complex row takes two rows of sums, one per part of the first input,
# so the inner loop is all real multiply-adds, and conjugation is only a choice of signs at the end.

ctypedef fused width_t:
    One
    Two
    Three
    Four


cdef struct TileShape:
    int parts
    int lanes
    int height
    int width


cdef struct TileInputs:
    const char *rows[MAX_TILE_HEIGHT]
    const char *columns[MAX_TILE_WIDTH]
    int counts[MAX_TILE_WIDTH]  # bytes in each column's vector


cdef inline void _multiply_row(vector *sums, TileShape tile, int row, const TileInputs *inputs,
                               int64_t offset, const vector *right, bint partial) noexcept nogil:
    """One of the rows of sums, of which a complex row has two."""
    cdef const char *at
    cdef vector left
    cdef int column, part = row % tile.parts
    if row >= tile.height * tile.parts:
        return
    at = inputs.rows[row // tile.parts] + offset
    if tile.lanes == COLUMN_LANES:
        splat(&left, at + part * element_size(sums, False), False)
    else:
        load(&left, at, partial, inputs.counts[0])
        if tile.parts == 2:
            spread_part(&left, left, part)
    for column in range(tile.width):
        multiply_add(&sums[row * tile.width + column], left, right[column])


cdef inline void _multiply_tile(vector *sums, TileShape tile, const Block *block, const TileInputs *inputs,
                                Terms terms, bint partial, Feed *feed) noexcept nogil:
    """Add the products of `terms`, of which there is at least one."""
    cdef const int64_t *depth = terms.start
    cdef vector right[MAX_TILE_WIDTH]
    cdef int column
    while True:
        for column in range(tile.width):
            load(&right[column], inputs.columns[column] + depth[1], partial, inputs.counts[column])
        # Written out, because GCC unrolls a loop too late to keep the sums in registers.
        _multiply_row(sums, tile, 0, inputs, depth[0], right, partial)
        _multiply_row(sums, tile, 1, inputs, depth[0], right, partial)
        _multiply_row(sums, tile, 2, inputs, depth[0], right, partial)
        _multiply_row(sums, tile, 3, inputs, depth[0], right, partial)
        _multiply_row(sums, tile, 4, inputs, depth[0], right, partial)
        _multiply_row(sums, tile, 5, inputs, depth[0], right, partial)
        depth += 2
        if likely(depth < terms.pause):
            continue
        if likely(depth == terms.end):
            return
        pause_sum(feed, block.work)
        terms.pause = min(depth + block.stretch, terms.end)


cdef inline void _join_parts(vector *sums, TileShape tile, const vector *patterns) noexcept nogil:
    """Make each complex row from its two rows of sums."""
    cdef vector real, imaginary
    cdef int row, column
    for row in range(tile.height):
        for column in range(tile.width):
            real = sums[2 * row * tile.width + column]
            imaginary = sums[(2 * row + 1) * tile.width + column]
            swap_parts(&imaginary)
            multiply(&real, patterns[0], False)
            multiply_add(&real, imaginary, patterns[1])
            sums[row * tile.width + column] = real


cdef inline void _write_row(vector *sums, TileShape tile, int row, char **starts, const int64_t *rows,
                            const int *counts, bint partial, bint accumulate) noexcept nogil:
    if row >= tile.height:
        return
    cdef char *targets[MAX_TILE_WIDTH]
    cdef int column
    for column in range(tile.width):
        targets[column] = starts[column] + rows[2 * row]
    if tile.lanes == DEPTH_LANES:
        write_totals(targets, &sums[row * tile.width], tile.width, tile.parts == 2, accumulate)
        return
    for column in range(tile.width):
        write_vector(targets[column], sums[row * tile.width + column], partial, counts[column], accumulate)


cdef inline void _write_tile(vector *sums, TileShape tile, char *output, const int64_t *rows,
                             const int64_t *columns, const int *counts, bint partial,
                             bint accumulate) noexcept nogil:
    cdef char *starts[MAX_TILE_WIDTH]
    cdef int column
    for column in range(tile.width):
        starts[column] = output + columns[3 * column]
    # Written out, as in `_multiply_tile`.
    _write_row(sums, tile, 0, starts, rows, counts, partial, accumulate)
    _write_row(sums, tile, 1, starts, rows, counts, partial, accumulate)
    _write_row(sums, tile, 2, starts, rows, counts, partial, accumulate)
    _write_row(sums, tile, 3, starts, rows, counts, partial, accumulate)
    _write_row(sums, tile, 4, starts, rows, counts, partial, accumulate)
    _write_row(sums, tile, 5, starts, rows, counts, partial, accumulate)


cdef inline void _write_partial_tile(vector *sums, TileShape tile, char *output, const int64_t *rows,
                                     const int64_t *columns, const int *counts) noexcept nogil:
    """A partial store may take several branches. Vectors of one length get code for it, which has none."""
    cdef int same[MAX_TILE_WIDTH]
    cdef int column, lanes, size = element_size(sums, tile.parts == 2)
    cdef bint is_uniform = STORES_IN_PIECES and size >= 4 and tile.lanes == COLUMN_LANES
    for column in range(tile.width):
        is_uniform &= counts[column] == counts[0]
    if not is_uniform:
        _write_tile(sums, tile, output, rows, columns, counts, True, False)
        return
    for lanes in range(1, VECTOR_BYTES // size):
        if counts[0] == lanes * size:
            same[0] = same[1] = same[2] = same[3] = lanes * size
            _write_tile(sums, tile, output, rows, columns, same, True, False)


cdef inline void _run_tile(TileShape tile, const Block *block, char *output, TileInputs *inputs,
                           const int64_t *rows, const int64_t *columns, const vector *patterns,
                           bint accumulate, Feed *feed) noexcept nogil:
    cdef vector sums[MAX_TILE_HEIGHT * MAX_TILE_WIDTH]
    cdef bint partial = False
    cdef int row, column
    for row in range(tile.height * tile.parts):
        for column in range(tile.width):
            clear(&sums[row * tile.width + column])
    for column in range(tile.width):
        partial |= inputs.counts[column] < VECTOR_BYTES
    if tile.lanes == DEPTH_LANES:
        if block.terms.start < block.terms.end:
            _multiply_tile(sums, tile, block, inputs, block.terms, False, feed)
        if block.tail_bytes:
            _multiply_tile(sums, tile, block, inputs, block.tails, True, feed)
    elif partial:
        _multiply_tile(sums, tile, block, inputs, block.terms, True, feed)
    else:
        _multiply_tile(sums, tile, block, inputs, block.terms, False, feed)
    if tile.parts == 2:
        _join_parts(sums, tile, patterns)
    if accumulate or tile.lanes == DEPTH_LANES:
        _write_tile(sums, tile, output, rows, columns, inputs.counts, True, accumulate)
    elif not partial:  # unmasked where it can be, since the hardware prefetches only for plain stores
        _write_tile(sums, tile, output, rows, columns, inputs.counts, False, False)
    else:
        _write_partial_tile(sums, tile, output, rows, columns, inputs.counts)


cdef void _look_ahead(const Block *block, int width, const char *output, const char *first,
                      const int64_t *rows, const int64_t *columns) noexcept nogil:
    """Before a long sum, prefetch its tile of the output and a share of the next tile's rows."""
    cdef int row, column, entry, height = block.tile_height
    for row in range(height):
        for column in range(width):
            prefetch(output + rows[2 * row] + columns[3 * column] + columns[3 * column + 2] - 1, 0, 3)
        prefetch(output + rows[2 * row] + columns[0], 0, 3)
    rows += 2 * height
    if rows == block.rows.entries + 2 * block.rows.count:
        return
    entry = (columns - block.columns.entries) // (3 * width) * block.ahead_count
    cdef int end = min(entry + block.ahead_count, block.depth)
    while entry < end:
        row = 0
        while row < height:
            prefetch(first + rows[2 * row + 1] + block.terms.start[2 * entry], 0, 2)
            row += block.ahead_row_step
        entry += block.ahead_step


cdef inline void _run_tiles(vector *_, TileShape tile, const Block *original, char **data,
                            bint accumulate, Feed *feed) noexcept nogil:
    """The rows stay in the L1 cache while the columns come from L2."""
    cdef Block block = original[0]  # a copy that no store can alias
    cdef TileInputs inputs
    cdef vector patterns[2]
    cdef char *output
    cdef const char *first
    cdef const char *second
    cdef char *corners[3]
    corners[0], corners[1], corners[2] = data[0], data[block.row_input], data[3 - block.row_input]
    cdef const int64_t *item = block.items.entries
    cdef const int64_t *rows
    cdef const int64_t *columns
    cdef int at, first_sign = 1 - 2 * block.conjugated[0], second_sign = 1 - 2 * block.conjugated[1]
    if tile.parts == 2:
        signs(&patterns[0], 1, second_sign)
        signs(&patterns[1], -first_sign * second_sign, first_sign)
    while item < block.items.entries + 4 * block.items.count:
        output, first, second = corners[0] + item[0], corners[1] + item[1], corners[2] + item[2]
        rows = block.rows.entries
        while rows < block.rows.entries + 2 * block.rows.count:
            for at in range(tile.height):
                inputs.rows[at] = first + rows[2 * at + 1]
            columns = block.columns.entries
            while columns < block.columns.entries + 3 * block.columns.count:
                # A large tile finds its rows anew, or GCC spills them into the vector unit, which is busy.
                for at in range(tile.height if tile.height + tile.width > 8 else 0):
                    inputs.rows[at] = first + rows[2 * at + 1]
                for at in range(tile.width):
                    inputs.columns[at] = second + columns[3 * at + 1]
                    if tile.lanes == COLUMN_LANES:
                        inputs.counts[at] = columns[3 * at + 2]
                    else:
                        inputs.counts[at] = item[3] if tile.lanes == ITEM_LANES else block.tail_bytes
                if tile.lanes == COLUMN_LANES and block.ahead_step:
                    _look_ahead(original, tile.width, output, first, rows, columns)
                _run_tile(tile, &block, output, &inputs, rows, columns, patterns, accumulate, feed)
                report_work(feed, block.work)
                columns += 3 * tile.width
            rows += 2 * tile.height
        item += 4


cdef inline TileShape _largest_tile(vectored *_, int parts, int lanes) noexcept nogil:
    """Its sums and loads fit the registers."""
    cdef int side = (4 if REGISTERS == 32 else 3) - (parts - 1)
    if lanes == COLUMN_LANES:
        return TileShape(parts, lanes, MAX_TILE_HEIGHT // parts, STRIP_BYTES // VECTOR_BYTES)
    if vectored is not floats and vectored is not doubles:
        side = 2  # larger ones would gain little for their compile time
    return TileShape(parts, lanes, side, side)


cdef inline int _flat_height(TileShape tile) noexcept nogil:
    return 2 // tile.parts if tile.lanes == COLUMN_LANES else 0


cdef inline void _run_at_height(vectored *vector_, TileShape tile, int height, const Block *block,
                                char **data, bint accumulate, Feed *feed) noexcept nogil:
    if height <= tile.height and height == block.tile_height:
        tile.height = height
        _run_tiles(vector_, tile, block, data, accumulate, feed)


cdef void _tile_kernel(const Block *block, char **data, bint accumulate, Feed *feed, vectored *vector_,
                       parts_t *_parts, lanes_t *_lanes, width_t *_width) noexcept nogil:
    cdef TileShape tile = _largest_tile(vector_, sizeof(parts_t), sizeof(lanes_t) - 1)
    if <int>sizeof(width_t) > tile.width:
        tile.height = _flat_height(tile)
    tile.width = sizeof(width_t)
    _run_at_height(vector_, tile, 1, block, data, accumulate, feed)
    _run_at_height(vector_, tile, 2, block, data, accumulate, feed)
    _run_at_height(vector_, tile, 3, block, data, accumulate, feed)
    _run_at_height(vector_, tile, 4, block, data, accumulate, feed)
    _run_at_height(vector_, tile, 5, block, data, accumulate, feed)
    _run_at_height(vector_, tile, 6, block, data, accumulate, feed)


cdef inline void _offer_tile(Tiles *tiles, vectored *_vector, parts_t *_parts, lanes_t *_lanes,
                             width_t *_width) noexcept nogil:
    cdef void (*kernel)(const Block *, char **, bint, Feed *, vectored *, parts_t *, lanes_t *,
                        width_t *) noexcept nogil
    kernel = _tile_kernel
    tiles.kernels[sizeof(width_t) - 1] = <kernel_fn>kernel


cdef inline void offer_tiles(Arithmetic *arithmetic, vectored *vector_, parts_t *parts,
                             lanes_t *lanes) noexcept nogil:
    cdef TileShape largest = _largest_tile(vector_, sizeof(parts_t), sizeof(lanes_t) - 1)
    cdef Tiles *tiles = &arithmetic.tiles[largest.lanes]
    tiles.height, tiles.width, tiles.flat_height = largest.height, largest.width, _flat_height(largest)
    _offer_tile(tiles, vector_, parts, lanes, <One *>NULL)
    _offer_tile(tiles, vector_, parts, lanes, <Two *>NULL)
    _offer_tile(tiles, vector_, parts, lanes, <Three *>NULL)
    _offer_tile(tiles, vector_, parts, lanes, <Four *>NULL)
