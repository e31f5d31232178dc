/* The C interface of shapetools. */
#ifndef SHAPETOOLS_H
#define SHAPETOOLS_H

#include <stdint.h>

#define ST_SHAPE_INLINE_RANK 8

/* A short list of int64. It holds no pointer into itself, so it can be moved with memcpy.
   All zeros is the empty shape. */
typedef struct {
    int32_t ndim;
    int32_t capacity; /* of `heap`; 0 while the values are in `local` */
    union {
        int64_t local[ST_SHAPE_INLINE_RANK];
        int64_t *heap;
    };
} st_shape;

#endif
