"""Einsums and gradients of CPU tensors, on views of their memory. It is compiled for the sake of small calls.

PyTorch allocates every result, so its storage is an ordinary one, with the strides that tracing predicts.
No view outlives its call, since PyTorch may then move the memory. So the gradients compute again the
intermediates that they need.
"""

cimport numpy as cnp
from libc.stdint cimport uint64_t

from shapetools._planner.subscripts cimport MAX_RANK
from shapetools._runtime.platform cimport advise_huge_pages

from functools import lru_cache

from numpy._core.multiarray import _get_madvise_hugepage as numpy_wants_huge_pages
from torch import bfloat16, empty_like, get_num_threads, is_grad_enabled
from torch._C import (
    DispatchKey, DispatchKeySet, _dispatch_keys, _dispatch_tls_local_include_set, _is_any_autocast_enabled,
)
from torch.autograd import forward_ad
from torch.overrides import has_torch_function

from shapetools._einsum.functions import einsum, einsum_backward
from shapetools._errors import ShapeError
from shapetools._runtime.pool import limit_this_thread
from shapetools._torch import labels

cnp.import_array()

include "bfloat16.pxi"

cdef enum:
    HUGE_PAGE = 2 << 20

cdef dict NUMPY_DTYPES = labels.NUMPY_DTYPES | {bfloat16: register_bfloat16()}
cdef object describe_concrete_result = lru_cache(maxsize=2048)(labels.describe_result)
cdef uint64_t PLAIN_KEYS = (
    DispatchKeySet(DispatchKey.CPU) | DispatchKeySet(DispatchKey.BackendSelect)
    | DispatchKeySet(DispatchKey.ADInplaceOrView) | DispatchKeySet(DispatchKey.AutogradCPU)
    | DispatchKeySet(DispatchKey.AutocastCPU)
).raw_repr()


def is_plain(tensors):
    """Whether the dispatcher would run only our Autograd and CPU kernels, so that a call may go round it.

    Every tracer, transform and special kind of tensor shows as a dispatch key or a torch function.
    """
    if has_torch_function(tensors) or _is_any_autocast_enabled():
        return False
    cdef uint64_t keys = _dispatch_tls_local_include_set().raw_repr()
    for tensor in tensors:
        keys |= <uint64_t>_dispatch_keys(tensor).raw_repr()
    return not keys & ~PLAIN_KEYS


def may_be_differentiated(tensors):
    if is_grad_enabled():
        for tensor in tensors:
            if tensor.requires_grad:
                return True
    return forward_ad._current_level >= 0


cpdef list spread(values, needs):
    """One entry for each operand, from one value for each that is needed."""
    remaining = iter(values)
    return [next(remaining) if needed else None for needed in needs]


cpdef list empty_gradients(operands, needs):
    # Laid out like its operand, a gradient becomes `.grad` without a copy.
    return [empty_like(operand) for operand, needed in zip(operands, needs) if needed]


cdef cnp.ndarray _view(tensor, tuple extents, tensor_dtype):
    """`Tensor.numpy` would mark the storage as not resizable for good, and DLPack is slow for small calls."""
    cdef cnp.dtype dtype = NUMPY_DTYPES[tensor_dtype]
    cdef cnp.npy_intp shape[MAX_RANK]
    cdef cnp.npy_intp strides[MAX_RANK]
    cdef tuple steps = tensor.stride()
    cdef Py_ssize_t axis, ndim = len(steps)
    if ndim > MAX_RANK:
        raise ShapeError(f"a tensor has {ndim} axes, which is past the limit of {MAX_RANK}")
    for axis in range(ndim):
        shape[axis], strides[axis] = extents[axis], <Py_ssize_t>steps[axis] * dtype.itemsize
    array = cnp.PyArray_New(cnp.ndarray, ndim, shape, dtype.type_num, strides,
                            <void *><size_t>tensor.data_ptr(), 0, cnp.NPY_ARRAY_WRITEABLE, None)
    cnp.set_array_base(array, tensor)
    return array


cdef cnp.ndarray _input_view(tensor, shape, dtype):
    cdef cnp.ndarray array = _view(tensor, <tuple>shape, dtype)
    cdef Py_ssize_t axis, end = (<Py_ssize_t>tensor.storage_offset() + 1) * cnp.PyArray_ITEMSIZE(array)
    for axis in range(array.ndim):
        end += (array.shape[axis] - 1) * array.strides[axis]
    # Sharded training frees the storage of a tensor, and leaves its shape.
    if cnp.PyArray_SIZE(array) and end > <Py_ssize_t>tensor.untyped_storage().nbytes():
        raise RuntimeError(f"the storage of a tensor of shape {tuple(shape)} was freed or shrunk")
    return array


cdef cnp.ndarray _result_view(tensor, shape, dtype):
    cdef cnp.ndarray array = _view(tensor, <tuple>shape, dtype)
    # PyTorch asks for no huge pages, and small ones take longer to touch than most einsums take to fill them.
    cdef size_t start = <size_t>cnp.PyArray_DATA(array), end = start + cnp.PyArray_NBYTES(array)
    start, end = (start + HUGE_PAGE - 1) // HUGE_PAGE * HUGE_PAGE, end // HUGE_PAGE * HUGE_PAGE
    if start < end and numpy_wants_huge_pages():
        advise_huge_pages(<void *>start, end - start)
    return array


cdef _call_within_thread_limit(function, tuple arguments, dict options):
    previous = limit_this_thread(get_num_threads())
    try:
        function(*arguments, **options)
    finally:
        limit_this_thread(previous)


def compute_einsum(text, operands):
    cdef tuple shapes = tuple([x.shape for x in operands]), dtypes = tuple([x.dtype for x in operands])
    shape, dtype = describe_concrete_result(text, shapes, dtypes)
    result = operands[0].new_empty(size=shape, dtype=dtype)
    arrays = [_input_view(operands[at], shapes[at], dtypes[at]) for at in range(len(shapes))]
    _call_within_thread_limit(einsum, (text, *arrays), {"out": _result_view(result, shape, dtype)})
    return result


def compute_gradients(text, grad_out, operands, needs):
    inputs, gradients = (grad_out, *operands), empty_gradients(operands, needs)
    arrays = [_input_view(x, x.shape, x.dtype) for x in inputs]
    buffers = spread([_result_view(x, x.shape, x.dtype) for x in gradients], needs)
    _call_within_thread_limit(einsum_backward, (text, *arrays), {"needs": needs, "out": buffers})
    return gradients
