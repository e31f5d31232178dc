"""The cost model's constants.

They were fitted together to the measured times of many strategies on each of several hundred random
contractions, on AMD Zen 5 with its AVX-512 and its AVX2 kernels. So each is roughly, not exactly, what its
name says. `benchmarks/cliffs.py` shows where the model is still wrong.
"""

cdef Prices fitted = Prices(
    multiply_add=0.45, splat_load=0.57, aligned_load=0.6, unaligned_load=0.66, partial_load=0.17,
    part_shuffle=0.34, latency=2.5, step=0.2, second_level_byte=0.035, large_panel=0.028, unpacked_panel=0.15,
    jumping_rows=0.069, far_jumping_rows=0.31, scattered_access=0.18, crowded_first_level=0.43,
    crowded_second_level=1.7, strided_rows=0.22, tile=2.8, tile_row=1.7, tile_column=0.87, aligned_store=0.88,
    unaligned_store=0.63, unaligned_row_store=0.24, added_store=0.59, lane_total=2, complex_join=0.49,
    element_load=0.5, vector_load=0.84, complex_multiply=1, loop_scatter=0.36, item=0.63, item_input=0.27,
    item_store=1.2, item_total=1.5, block=84, packing=24, run=2.1, run_vector=1.4, strided_run=2.8,
    strided_element=1.1, square=4.8, square_shuffle=0.27, square_row=0.75, cast_vector=1.4,
    spilled_byte=0.016, near_byte=0.025, middle_byte=0.031, far_byte=0.1, written=0.93, revisit=2.3,
    run_bytes=90, streamed_wait=0.67, packed_wait=1.3, masked_wait=1.3, scattered_wait=0.9,
    short_rows_wait=0.19, written_rows_wait=0.39, run_wait_bytes=70, written_wait=0.77,
    looked_ahead_wait=0.32, fed_wait=0.1, overfed_wait=0.16, burst_wait=0.29, fed_line=2.5, fed_run=6,
    fed_block=48, unhidden=0.21, meeting=2300, shared_core=1, imbalance=0.068, shared_line=14,
    joined_byte=0.073,
)


cdef const Prices *prices() noexcept nogil:
    return &fitted
