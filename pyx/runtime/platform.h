/* What the runtime needs and Cython cannot say: atomics and requests to the system. */
#ifndef ST_PLATFORM_H
#define ST_PLATFORM_H

#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#define st_atomic_load(at) __atomic_load_n(at, __ATOMIC_SEQ_CST)
#define st_atomic_store(at, value) __atomic_store_n(at, value, __ATOMIC_SEQ_CST)
#define st_atomic_add(at, value) __atomic_fetch_add(at, value, __ATOMIC_SEQ_CST)
#define st_atomic_or(at, value) ((void)__atomic_fetch_or(at, value, __ATOMIC_SEQ_CST))
#define st_atomic_exchange(at, value) __atomic_exchange_n(at, value, __ATOMIC_SEQ_CST)
#define st_atomic_replace(at, old, value) __sync_bool_compare_and_swap(at, old, value)

#ifdef __x86_64__
#define st_pause() __builtin_ia32_pause()
#else
#define st_pause() __asm__ volatile("" ::: "memory")
#endif

static _Thread_local int st_thread_limit __attribute__((unused));

/* Where a thread may run, and the clock of its time on a core. Only Linux has both. */
#ifdef __linux__
typedef cpu_set_t st_cores;
#define st_add_core(cores, core) CPU_SET(core, cores)
#define st_set_cores(thread, cores) ((void)pthread_setaffinity_np(thread, sizeof(st_cores), cores))
#define ST_HAS_THREAD_CLOCKS 1
#define st_find_clock(thread, clock) (pthread_getcpuclockid(thread, clock) == 0)
#else
typedef int st_cores;
#define st_add_core(cores, core) ((void)0)
#define st_set_cores(thread, cores) ((void)0)
#define ST_HAS_THREAD_CLOCKS 0
#define st_find_clock(thread, clock) 0
#endif

#ifdef MADV_HUGEPAGE
#define st_advise_huge_pages(at, bytes) ((void)madvise(at, bytes, MADV_HUGEPAGE))
#else
#define st_advise_huge_pages(at, bytes) ((void)0)
#endif

#endif
