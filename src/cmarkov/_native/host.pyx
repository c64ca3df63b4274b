"""What long-running C borrows from Python: news of Ctrl-C, and a second thread."""

from cpython.exc cimport PyErr_CheckSignals

cdef extern from "pythread.h" nogil:
    ctypedef void *PyThread_type_lock
    PyThread_type_lock PyThread_allocate_lock()
    void PyThread_free_lock(PyThread_type_lock)
    int PyThread_acquire_lock(PyThread_type_lock, int wait)
    void PyThread_release_lock(PyThread_type_lock)
    unsigned long PyThread_start_new_thread(void (*)(void *) noexcept nogil, void *)
    unsigned long PyThread_get_thread_ident()

ctypedef void (*task_t)(void *) noexcept nogil

cdef struct errand:
    task_t task
    void *argument
    PyThread_type_lock done


cdef void run_errand(void *pointer) noexcept nogil:
    cdef errand *work = <errand *>pointer
    work.task(work.argument)
    PyThread_release_lock(work.done)


cdef void run_both(void *_context, task_t task, void *first, void *second) noexcept nogil:
    # A bare thread starts in a few microseconds, and no signal can cut the wait for it short.
    cdef errand work = errand(task, second, PyThread_allocate_lock())
    cdef bint started = (
        work.done != NULL
        and PyThread_acquire_lock(work.done, 1)
        and PyThread_start_new_thread(run_errand, &work) != <unsigned long>-1
    )
    task(first)
    if started:
        PyThread_acquire_lock(work.done, 1)
    else:
        task(second)
    if work.done != NULL:
        PyThread_release_lock(work.done)
        PyThread_free_lock(work.done)


cdef void check_signals(void *context) noexcept with gil:
    try:
        PyErr_CheckSignals()
    except BaseException as error:
        (<Host>context).error = error
        (<Host>context).cancelled = True


cdef int interrupted(void *context) noexcept nogil:
    if PyThread_get_thread_ident() == (<Host>context).owner:
        check_signals(context)
    return (<Host>context).cancelled


cdef class Host:
    """Serves one public call, made by the thread that creates it."""

    def __cinit__(self):
        self.owner = PyThread_get_thread_ident()

    def cancel(self):
        """Make the C of every thread return soon."""
        self.cancelled = True

    cdef cm_host lend(self, bint second_thread) noexcept:
        cdef cm_host host = cm_host(<void *>self, interrupted, NULL)
        if second_thread:
            host.run_both = run_both
        return host

    cdef int reraise(self) except -1:
        """Raise what a signal handler raised while C was running."""
        error, self.error = self.error, None
        if error is not None:
            raise error
        return 0
