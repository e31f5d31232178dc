from libc.stdint cimport int64_t
from posix.time cimport clockid_t


cdef extern from "platform.h" nogil:
    int64_t atomic_load "st_atomic_load"(int64_t *at)
    void atomic_store "st_atomic_store"(int64_t *at, int64_t value)
    int64_t atomic_add "st_atomic_add"(int64_t *at, int64_t value)  # returns the old value
    void atomic_or "st_atomic_or"(int64_t *at, int64_t value)
    void *atomic_exchange "st_atomic_exchange"(void **at, void *value)
    bint atomic_replace "st_atomic_replace"(int64_t *at, int64_t old, int64_t value)
    void pause "st_pause"()
    void advise_huge_pages "st_advise_huge_pages"(void *at, size_t size)


cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass
    ctypedef struct pthread_attr_t:
        pass
    pthread_t pthread_self()
    int pthread_attr_init(pthread_attr_t *)
    int pthread_attr_setstacksize(pthread_attr_t *, size_t)
    int pthread_attr_destroy(pthread_attr_t *)
    int pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *) noexcept nogil, void *)
    int pthread_detach(pthread_t)
    int pthread_atfork(void (*)() noexcept nogil, void (*)() noexcept nogil, void (*)() noexcept nogil)
    int pthread_mutex_init(pthread_mutex_t *, const void *)
    int pthread_mutex_lock(pthread_mutex_t *)
    int pthread_mutex_trylock(pthread_mutex_t *)
    int pthread_mutex_unlock(pthread_mutex_t *)
    int pthread_cond_init(pthread_cond_t *, const void *)
    int pthread_cond_wait(pthread_cond_t *, pthread_mutex_t *)
    int pthread_cond_signal(pthread_cond_t *)


cdef extern from "<fenv.h>" nogil:
    ctypedef struct fenv_t:
        pass
    const int FE_INEXACT, FE_INVALID, FE_OVERFLOW
    const int OUT_OF_RANGE "(FE_OVERFLOW | FE_UNDERFLOW)"
    int fegetenv(fenv_t *)
    int fesetenv(const fenv_t *)
    int fetestexcept(int flags)
    int feclearexcept(int flags)
    int feraiseexcept(int flags)


cdef extern from "<sched.h>" nogil:
    int sched_yield()


cdef extern from "platform.h" nogil:
    ctypedef struct cores "st_cores":
        pass
    int thread_limit "st_thread_limit"
    const bint HAS_THREAD_CLOCKS "ST_HAS_THREAD_CLOCKS"
    void add_core "st_add_core"(cores *, int core)
    void set_cores "st_set_cores"(pthread_t, const cores *)
    bint find_clock "st_find_clock"(pthread_t, clockid_t *)
