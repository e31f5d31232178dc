"""A contraction order for many operands: always merge the pair that scores best.

No one score suits every network, so there are a few variants for the caller to compare.
"""

cimport cython
from libc.math cimport log
from libc.stdint cimport int64_t
from libc.string cimport memset

from shapetools._runtime.arena cimport Arena, allocate, new_list
from shapetools._order.network cimport Network, Path, merge_cycles
from shapetools._shape.small cimport find, push, st_shape, values

from heapq import heappop, heappush

cdef enum:
    MAX_PARTNERS = 16  # per label; a label that every operand has would make the search quadratic


cdef struct Merge:
    double size
    double cycles
    double score


@cython.final
cdef class Search(Arena):
    cdef const Network *network
    cdef int variant
    cdef int count  # of tensors, those merged away included
    cdef st_shape *labels  # per tensor
    cdef double *sizes
    cdef char *merged
    cdef st_shape *holders  # per label, the live tensors that have it
    cdef char *in_output
    cdef int *seen_by  # per tensor, the latest one that it was paired with
    cdef list pairs

    cdef int start(self, const Network *network, int variant) except -1:
        cdef int tensor, capacity = 2 * network.tensor_count, label_count = network.extents.ndim
        cdef int64_t label
        self.network, self.variant, self.pairs = network, variant, []
        self.labels = <st_shape *>allocate(self, capacity * sizeof(st_shape))
        self.sizes = <double *>allocate(self, capacity * sizeof(double))
        self.seen_by = <int *>memset(allocate(self, capacity * sizeof(int)), -1, capacity * sizeof(int))
        self.merged = <char *>memset(allocate(self, capacity), 0, capacity)
        self.in_output = <char *>memset(allocate(self, label_count), 0, label_count)
        self.holders = <st_shape *>allocate(self, label_count * sizeof(st_shape))
        for label in values(network.output)[:network.output.ndim]:
            self.in_output[label] = True
        for label in range(label_count):
            self.holders[label].ndim = 0
        for tensor in range(network.tensor_count):
            for label in values(&network.tensors[tensor])[:network.tensors[tensor].ndim]:
                self.holders[label].ndim += 1
        for label in range(label_count):
            new_list(self, &self.holders[label], self.holders[label].ndim)
        for tensor in range(network.tensor_count):
            self.labels[tensor] = network.tensors[tensor]
            self.enter()
        for tensor in range(network.tensor_count):
            self.offer_pairs(tensor)
        return 0

    cdef void enter(self) noexcept:
        cdef int64_t label
        self.sizes[self.count] = 1
        for label in values(&self.labels[self.count])[:self.labels[self.count].ndim]:
            self.sizes[self.count] *= values(self.network.extents)[label]
            push(&self.holders[label], self.count)
        self.count += 1

    cdef inline bint is_last_pair(self, int64_t label) noexcept:
        return self.holders[label].ndim == 2 and not self.in_output[label]

    cdef Merge weigh(self, int left, int right) noexcept:
        cdef double products = self.sizes[left], summed = 1
        cdef int64_t label
        cdef Merge merge
        for label in values(&self.labels[right])[:self.labels[right].ndim]:
            if find(&self.labels[left], label) < 0:
                products *= values(self.network.extents)[label]
            elif self.is_last_pair(label):
                summed *= values(self.network.extents)[label]
        merge.size = products / summed
        merge.cycles = merge_cycles(self.network, self.sizes[left], self.sizes[right], merge.size, products)
        cdef double freed = self.sizes[left] + self.sizes[right]
        if self.variant == 0:
            merge.score = merge.size - freed
        elif self.variant == 1:
            merge.score = log(merge.size / freed)
        elif self.variant == 2:
            merge.score = merge.size - freed / 2
        else:
            merge.score = merge.cycles
        return merge

    cdef int offer_pairs(self, int tensor) except -1:
        cdef const st_shape *holders
        cdef int64_t label, other
        cdef int place
        cdef Merge merge
        for label in values(&self.labels[tensor])[:self.labels[tensor].ndim]:
            holders = &self.holders[label]
            place = holders.ndim - 1 if tensor >= self.network.tensor_count else find(holders, tensor)
            for other in values(holders)[max(0, place - MAX_PARTNERS):place]:
                if self.seen_by[other] != tensor:
                    self.seen_by[other] = tensor
                    merge = self.weigh(other, tensor)
                    if merge.size <= self.network.size_limit:
                        heappush(self.pairs, (merge.score, merge.cycles, other, tensor))
        return 0

    cdef void retire(self, int tensor) noexcept:
        cdef st_shape *holders
        cdef int64_t label
        self.merged[tensor] = True
        for label in values(&self.labels[tensor])[:self.labels[tensor].ndim]:
            holders = &self.holders[label]
            values(holders)[find(holders, tensor)] = values(holders)[holders.ndim - 1]
            holders.ndim -= 1

    cdef int merge(self, Arena arena, Path *path, int left, int right) except -1:
        """Returns the new tensor."""
        cdef st_shape *labels = &self.labels[self.count]
        cdef int64_t label
        path.cycles += self.weigh(left, right).cycles
        _append_merge(arena, path, (left, right))
        self.retire(left)
        self.retire(right)
        new_list(self, labels, self.labels[left].ndim + self.labels[right].ndim)
        for label in values(&self.labels[left])[:self.labels[left].ndim]:
            if self.holders[label].ndim or self.in_output[label]:
                push(labels, label)
        for label in values(&self.labels[right])[:self.labels[right].ndim]:
            if (self.holders[label].ndim or self.in_output[label]) and find(&self.labels[left], label) < 0:
                push(labels, label)
        self.enter()
        return self.count - 1


cdef int _append_merge(Arena arena, Path *path, members) except -1:
    new_list(arena, &path.merges[path.merge_count], len(members))
    for member in sorted(members):
        push(&path.merges[path.merge_count], member)
    path.merge_count += 1
    return 0


cdef int greedy_path(Arena arena, Path *path, const Network *network, int variant) except -1:
    cdef Search search = Search.__new__(Search)
    cdef int left, right, tensor
    cdef int64_t label
    path.merge_count, path.cycles = 0, 0
    path.merges = <st_shape *>allocate(arena, network.tensor_count * sizeof(st_shape))
    search.start(network, variant)
    while search.pairs:
        _, _, left, right = heappop(search.pairs)
        if not search.merged[left] and not search.merged[right]:
            tensor = search.merge(arena, path, left, right)
            if search.labels[tensor].ndim > 64:  # too large to run: save the time of ordering the rest
                search.pairs.clear()
            else:
                search.offer_pairs(tensor)

    # What is left shares no labels, or would break the limit: outer products, smallest first.
    rest = [(search.sizes[tensor], tensor) for tensor in range(search.count) if not search.merged[tensor]]
    rest.sort()
    while len(rest) > 2:
        smallest, second = heappop(rest), heappop(rest)
        if search.weigh(smallest[1], second[1]).size > min(network.size_limit, 2.0 ** 64):
            rest += [smallest, second]
            break
        tensor = search.merge(arena, path, smallest[1], second[1])
        heappush(rest, (search.sizes[tensor], tensor))
    cdef double products = len(rest)
    if len(rest) > 1 or not path.merge_count:
        for label in range(network.extents.ndim):
            products *= values(network.extents)[label] if search.holders[label].ndim else 1
        path.cycles += products * network.product_cycles
        _append_merge(arena, path, [member for _, member in rest])
    return 0
