/* Carries handles, options, callbacks and errors between Python and lakedex.h. */
#include "bridge.h"

#include <pthread.h>
#include <time.h>
#include <unistd.h>

static const char SESSION[] = "lakedex.session";
static const char TABLE[] = "lakedex.table";
static const char RESULT[] = "lakedex.result";

/* Asking the system for it each time would be a tenth of a short search. */
static pid_t process;

static void note_process(void) { process = getpid(); }

bool bridge_start(void) {
    note_process();
    return pthread_atfork(NULL, NULL, note_process) == 0;
}

/* A capsule's context is the id of the process that made it. A forked child has none of its
 * parent's threads, so it may neither use nor close the parent's handles. */
static bool is_ours(PyObject *capsule) {
    return (intptr_t)PyCapsule_GetContext(capsule) == process;
}

static void close_handle(const char *name, void *handle) {
    if (name == SESSION)
        ldx_session_close(handle);
    else if (name == TABLE)
        ldx_table_close(handle);
    else
        ldx_result_free(handle);
}

static void destroy_capsule(PyObject *capsule) {
    const char *name = PyCapsule_GetName(capsule);
    if (is_ours(capsule))
        close_handle(name, PyCapsule_GetPointer(capsule, name));
}

static PyObject *wrap(const char *name, void *handle) {
    PyObject *capsule = PyCapsule_New(handle, name, destroy_capsule);
    if (capsule) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        PyCapsule_SetContext(capsule, (void *)(intptr_t)process);
    else
        close_handle(name, handle);
    return capsule;
}

PyObject *wrap_session(ldx_session *session) { return wrap(SESSION, session); }
PyObject *wrap_table(ldx_table *table) { return wrap(TABLE, table); }
PyObject *wrap_result(ldx_result *result) { return wrap(RESULT, result); }

static int unwrap(const char *name, PyObject *capsule, void *output) {
    static const ldx_error closed = {LDX_INVALID, "the session or table is closed; open it again"};
    static const ldx_error forked = {LDX_INVALID, "this was opened before the process forked; open "
                                                  "the table again in the child"};
    if (capsule == Py_None)
        return raise_error(&closed) != NULL;
    void *handle = PyCapsule_GetPointer(capsule, name);
    if (handle && !is_ours(capsule))
        return raise_error(&forked) != NULL;
    memcpy(output, &handle, sizeof handle);
    return handle != NULL;
}

int as_session(PyObject *capsule, void *session) { return unwrap(SESSION, capsule, session); }
int as_table(PyObject *capsule, void *table) { return unwrap(TABLE, capsule, table); }
int as_result(PyObject *capsule, void *result) { return unwrap(RESULT, capsule, result); }

static void report(int status, const char *message) {
    PyObject *module = PyImport_ImportModule("lakedex._errors");
    if (module)
        Py_XDECREF(PyObject_CallMethod(module, "report", "iy", status, message));
    Py_XDECREF(module);
}

PyObject *raise_error(const ldx_error *error) {
    report(error->status, error->message);
    return NULL;
}

/* Counted from its first report. */
static bool has_run_long(bridge_call *call) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    int64_t millis = time.tv_sec * 1000 + time.tv_nsec / 1000000;
    if (call->first_report_millis == 0)
        call->first_report_millis = millis;
    return millis - call->first_report_millis >= 10;
}

static int on_progress(void *payload, const char *stage, uint64_t done, uint64_t total) {
    bridge_call *call = payload;
    /* Only signals are then left to check, which is not worth taking the GIL in a short call. */
    if (call->progress == Py_None && !call->has_warned && !has_run_long(call))
        return 0;
    PyEval_RestoreThread(call->thread);
    if (!PyErr_Occurred() && PyErr_CheckSignals() == 0 && call->progress != Py_None)
        Py_XDECREF(PyObject_CallFunction(call->progress, "sKK", stage, (unsigned long long)done,
                                         (unsigned long long)total));
    int raised = PyErr_Occurred() != NULL;
    call->thread = PyEval_SaveThread();
    return raised;
}

static void on_warning(void *payload, const char *message) {
    bridge_call *call = payload;
    PyEval_RestoreThread(call->thread);
    call->has_warned = true;
    if (!PyErr_Occurred())
        report(LDX_OK, message);
    call->thread = PyEval_SaveThread();
}

static int on_tasks(void *payload, const ldx_plan *plan) {
    bridge_call *call = payload;
    PyEval_RestoreThread(call->thread);
    if (!PyErr_Occurred())
        Py_XDECREF(PyObject_CallFunction(call->run_plan, "s", ldx_plan_json(plan)));
    int raised = PyErr_Occurred() != NULL;
    call->thread = PyEval_SaveThread();
    return raised;
}

static bool add_value(ldx_options *options, const char *key, PyObject *value) {
    int overflows;
    long number = PyLong_CheckExact(value) ? PyLong_AsLongAndOverflow(value, &overflows) : -1;
    if (number >= 0) { /* without a string and a bytes object for each number */
        char digits[24], *end = digits + sizeof digits, *first = end;
        do
            *--first = (char)('0' + number % 10);
        while (number /= 10);
        return ldx_options_add_bytes(options, key, first, (size_t)(end - first)) == LDX_OK ||
               PyErr_NoMemory();
    }
    PyObject *bytes;
    if (PyBytes_Check(value)) {
        bytes = Py_NewRef(value);
    } else {
        PyObject *text = value == Py_True ? PyUnicode_FromString("true") : PyObject_Str(value);
        /* surrogateescape gives a path that is not UTF-8 its bytes back. */
        bytes = text ? PyUnicode_AsEncodedString(text, "utf-8", "surrogateescape") : NULL;
        Py_XDECREF(text);
    }
    if (!bytes)
        return false;
    ldx_status status =
        ldx_options_add_bytes(options, key, PyBytes_AsString(bytes), PyBytes_Size(bytes));
    Py_DECREF(bytes);
    return status == LDX_OK || PyErr_NoMemory();
}

/* None and False leave a key out, and a tuple adds it once for each item. */
static bool add_keywords(bridge_call *call, PyObject *keywords) {
    ldx_options *options = call->options;
    PyObject *name, *value;
    for (Py_ssize_t position = 0; PyDict_Next(keywords, &position, &name, &value);) {
        if (value == Py_None || value == Py_False)
            continue;
        const char *key = PyUnicode_AsUTF8AndSize(name, NULL);
        if (key && strcmp(key, "_on_tasks") == 0) {
            call->run_plan = value;
            ldx_options_on_tasks(options, on_tasks, call);
            continue;
        }
        bool is_list = PyTuple_Check(value);
        for (Py_ssize_t i = 0; i < (is_list ? PyTuple_Size(value) : 1); i++)
            if (!key || !add_value(options, key, is_list ? PyTuple_GetItem(value, i) : value))
                return false;
    }
    return true;
}

bool call_begin(bridge_call *call, PyObject *keywords, PyObject *progress) {
    call->progress = progress;
    call->first_report_millis = 0;
    call->has_warned = false;
    call->options = ldx_options_new();
    if (!call->options)
        return PyErr_NoMemory() != NULL;
    if (!add_keywords(call, keywords)) {
        ldx_options_free(call->options);
        return false;
    }
    if (progress) {
        ldx_options_on_progress(call->options, on_progress, call);
        ldx_options_on_warning(call->options, on_warning, call);
    }
    call->thread = PyEval_SaveThread();
    return true;
}

bool call_end(bridge_call *call, ldx_status status) {
    ldx_options_free(call->options);
    PyEval_RestoreThread(call->thread);
    if (status != LDX_OK && !PyErr_Occurred())
        raise_error(&call->error);
    return !PyErr_Occurred();
}
