# What the cost model's events cost: in cycles, unless a factor. See _prices.pyx.

cdef struct Prices:
    # A step of a tile's sum takes the longest of its arithmetic, its loads and one addition's latency.
    double multiply_add
    double splat_load
    double aligned_load
    double unaligned_load
    double partial_load  # on top of the others
    double part_shuffle  # to spread one part of a complex vector
    double latency
    double step
    double second_level_byte  # to reread a panel that has left the L1 cache
    double large_panel  # the slowing of a panel that fills the L2 cache
    double unpacked_panel  # and more if it is left unpacked
    double broken_columns  # or if a tile's share of it is not one stream
    double jumping_rows  # or if each step of the sum reads the rows from another cache line
    double far_jumping_rows  # and more if that line is on another page, or in the same set
    # On top of a load or store in place that jumps between many runs, and those in few sets of a cache:
    double scattered_access
    double crowded_first_level
    double crowded_second_level
    double strided_rows  # factor on those, for elements that fill a vector
    # Once per tile:
    double tile
    double tile_row
    double tile_column
    double aligned_store
    double unaligned_store
    double unaligned_row_store  # on top of the others, where the output's rows start anywhere
    double partial_store  # on top of the others
    double added_store  # on top of the others, to add to what is there
    double lane_total  # to add up a vector's lanes
    double complex_join
    # The loop kernel.
    double element_load
    double vector_load
    double complex_multiply
    double loop_scatter  # factor on the prices of scattered access
    double item
    double item_input
    double item_store
    double item_total
    double short_item  # factors for a short sum, on an item and on a step
    double short_step
    double table_byte  # of a table of items as large as the L1 cache, which it shares with the data
    # Packing.
    double block
    double packing
    double run
    double run_vector
    double strided_run
    double strided_element
    double square
    double square_shuffle
    double square_row
    double cast_vector
    double spilled_byte  # of scratch that does not fit the L1 cache
    # Memory, per byte, by where the data lives.
    double near_byte
    double middle_byte
    double far_byte
    double third_level_share  # of the L3 cache that a job can count on; other cores use it too
    double third_level_doublings  # of the footprint, from that share until nothing stays in it
    double written  # factor
    double revisit  # factor, for a block of the output that is added to
    double run_bytes  # what starting a run costs, in bytes
    # The share of that time which the core spends waiting, by how the data is fetched.
    double streamed_wait
    double packed_wait
    double masked_wait
    double scattered_wait
    double short_rows_wait  # on top of the others, where several rows within a page are read at once
    double written_rows_wait  # or written
    double start_wait  # on top of the others, where sums run along rows that are a page long
    double stream_wait  # per doubling of the runs that the kernel crosses
    double shared_page_wait  # if several of those are on one page
    double full_rate_streams  # a count; at twice as many, each byte costs this:
    double lost_stream_byte  # in cycles, on top of the others
    double run_wait_bytes
    double written_wait  # factor
    double looked_ahead_wait  # factor; 1 where looking ahead does not pay
    double fed_wait
    double overfed_wait  # if the next block pushes this one out of the L2 cache
    double fed_start_wait  # if the feed's runs are a page long
    double fed_line
    double fed_run
    double fed_block
    double unhidden  # the share of the shorter of work and memory time that is not hidden by the other
    # Threads.
    double meeting
    double imbalance
    double shared_line  # of the output, between two blocks that different threads may write
    double border  # in the output between two threads' shares, across which each one's prefetch steals lines
    double joined_byte


cdef const Prices *prices() noexcept nogil
