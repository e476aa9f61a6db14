/* The inside of the public session handle. */
#ifndef LDX_ENGINE_SESSION_H
#define LDX_ENGINE_SESSION_H

#include "base/call.h"
#include "base/runtime.h"
#include "engine/shared.h"
#include "index/plugin/loader.h"

struct ldx_session {
    atomic_size_t references; /* the user's, and one for each table and view */
    atomic_uint_fast64_t views_opened, calls_numbered;
    ldx_runtime *runtime;
    struct ldx_rest_catalog *catalog; /* where tables' names are looked up; or NULL */
    ldx_shared_set shared;
    ldx_registry kinds;
    ldx_plugins plugins;
    struct { /* see write/reservation.h */
        atomic_size_t bytes;
        atomic_bool has_waiter;
        atomic_int process;
    } reserved;
};

ldx_session *ldx_session_retain(ldx_session *session);

#endif
