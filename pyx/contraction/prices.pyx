"""The cost model's constants: one set for AVX-512 and one for narrower vectors.

Each set was fitted as a whole, by least squares on the logarithms of the measured times of many strategies
on each of hundreds of contractions or more. So a price is roughly, not exactly, what its name says.
`middle_byte` must stay above `near_byte`, which marks the data that needs no prefetch.
`benchmarks/cliffs.py` shows where the model is still wrong.
"""

from shapetools._kernels.machine cimport this_machine

# From AMD Zen 5, where our own prefetch mostly beats the hardware's. The small prices of tables, broken
# columns, streams and borders are estimates, and those of short sums and of starting a stream are neutral.
cdef Prices wide = Prices(
    multiply_add=0.45, splat_load=0.57, aligned_load=0.6, unaligned_load=0.66, partial_load=0.17,
    part_shuffle=0.34, latency=2.5, step=0.2, second_level_byte=0.035, large_panel=0.028, unpacked_panel=0.15,
    broken_columns=0.02, jumping_rows=0.069, far_jumping_rows=0.31, scattered_access=0.18,
    crowded_first_level=0.43, crowded_second_level=1.7, strided_rows=0.22, tile=2.8, tile_row=1.7,
    tile_column=0.87, aligned_store=0.88, unaligned_store=0.63, unaligned_row_store=0.24, partial_store=0,
    added_store=0.59, lane_total=2, complex_join=0.49, element_load=0.5, vector_load=0.84, complex_multiply=1,
    loop_scatter=0.36, item=0.63, item_input=0.27, item_store=1.2, item_total=1.5, short_item=1, short_step=1,
    table_byte=0.01, block=84, packing=24, run=2.1, run_vector=1.4, strided_run=2.8, strided_element=1.1,
    square=4.8, square_shuffle=0.27, square_row=0.75, cast_vector=1.4, spilled_byte=0.016, near_byte=0.025,
    middle_byte=0.031, far_byte=0.1, third_level_share=0.4, third_level_doublings=2, written=0.93,
    revisit=2.3, run_bytes=90, streamed_wait=0.67, packed_wait=1.3, masked_wait=1.3, scattered_wait=0.9,
    short_rows_wait=0.19, written_rows_wait=0.39, start_wait=0, stream_wait=0.01, shared_page_wait=0.02,
    full_rate_streams=16, lost_stream_byte=0.01, run_wait_bytes=70, written_wait=0.77, looked_ahead_wait=0.32,
    fed_wait=0.1, overfed_wait=0.16, fed_start_wait=0, fed_line=2.5, fed_run=6, fed_block=48, unhidden=0.21,
    meeting=2300, imbalance=0.068, shared_line=14, border=30, joined_byte=0.073,
)

# From AMD Zen 3, where the hardware's is best for a few long runs, and looking ahead costs a tile 4%.
# `full_rate_streams` is measured, not fitted: 16 streams are a fifth slower than 8.
cdef Prices narrow = Prices(
    multiply_add=0.54, splat_load=0.49, aligned_load=0.94, unaligned_load=1.1, partial_load=0.017,
    part_shuffle=0.7, latency=2.8, step=0.066, second_level_byte=0.04, large_panel=0.0051,
    unpacked_panel=0.27, broken_columns=0.089, jumping_rows=0.15, far_jumping_rows=0.32,
    scattered_access=0.28, crowded_first_level=0.86, crowded_second_level=1, strided_rows=0.47, tile=6.2,
    tile_row=1.4, tile_column=0.79, aligned_store=1.6, unaligned_store=1.2, unaligned_row_store=0.38,
    partial_store=1.4, added_store=1.7, lane_total=2.3, complex_join=0.16, element_load=0.71, vector_load=1.2,
    complex_multiply=1.3, loop_scatter=0.38, item=1.6, item_input=0.058, item_store=1.7, item_total=0.73,
    short_item=1.3, short_step=0.46, table_byte=0.0081, block=120, packing=19, run=9.6, run_vector=2.6,
    strided_run=1.5, strided_element=1.8, square=10, square_shuffle=0.58, square_row=0.36, cast_vector=2.1,
    spilled_byte=0.007, near_byte=0.019, middle_byte=0.02, far_byte=0.089, third_level_share=0.43,
    third_level_doublings=1.3, written=0.53, revisit=3.7, run_bytes=29, streamed_wait=0.23, packed_wait=1.5,
    masked_wait=1.4, scattered_wait=0.46, short_rows_wait=0.28, written_rows_wait=0.6, start_wait=0.46,
    stream_wait=0.093, shared_page_wait=0.59, full_rate_streams=8, lost_stream_byte=0.016, run_wait_bytes=310,
    written_wait=0.6, looked_ahead_wait=1, fed_wait=0.031, overfed_wait=0.19, fed_start_wait=0.11,
    fed_line=3.3, fed_run=5.5, fed_block=180, unhidden=0.51, meeting=6200, imbalance=0.091, shared_line=1.3,
    border=75, joined_byte=0.066,
)


cdef const Prices *prices() noexcept nogil:
    return &wide if this_machine().kernels.vector_bytes == 64 else &narrow
