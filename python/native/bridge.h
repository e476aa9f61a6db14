/* What every function of the extension needs: handles in capsules, options from a dict, and a call
 * that runs without the GIL. */
#ifndef LAKEDEX_PYTHON_BRIDGE_H
#define LAKEDEX_PYTHON_BRIDGE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <lakedex/lakedex.h>
#include <stdbool.h>
#include <string.h>

/* These take over the handle, also on failure. */
/* Before all else. False when out of memory. */
bool bridge_start(void);

PyObject *wrap_session(ldx_session *session);
PyObject *wrap_table(ldx_table *table);
PyObject *wrap_result(ldx_result *result);
/* Converters for PyArg_ParseTuple's "O&". */
int as_session(PyObject *capsule, void *session);
int as_table(PyObject *capsule, void *table);
int as_result(PyObject *capsule, void *result);

/* Sets the lakedex.Error for the status and returns NULL. */
PyObject *raise_error(const ldx_error *error);

typedef struct bridge_call {
    ldx_options *options;
    ldx_error error;
    PyObject *progress;
    PyObject *run_plan; /* the keyword "_on_tasks", which is called with a plan's JSON */
    PyThreadState *thread;
    int64_t first_report_millis;
    bool has_warned; /* a warning may have been raised, which cancels the call */
} bridge_call;

/* Releases the GIL, unless it fails. `keywords` and `progress` may be None. A NULL `progress` sets
 * no callbacks at all, for a session, which would keep them past the call. */
bool call_begin(bridge_call *call, PyObject *keywords, PyObject *progress);
/* Takes the GIL back. False, with an exception set, if the call failed or a callback raised; in the
 * second case the call may have made its output all the same. */
bool call_end(bridge_call *call, ldx_status status);

#endif
