#include "console.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static size_t watchers;
static struct sigaction program_action;
static atomic_uint interrupts;
static _Thread_local unsigned interrupts_before;
static _Thread_local bool is_watching;

static void on_interrupt(int number, siginfo_t *info, void *context) {
    atomic_fetch_add(&interrupts, 1);
    if (program_action.sa_flags & SA_SIGINFO)
        program_action.sa_sigaction(number, info, context);
    else
        program_action.sa_handler(number);
}

void console_watch(void) {
    interrupts_before = atomic_load(&interrupts);
    is_watching = true;
    pthread_mutex_lock(&lock);
    struct sigaction action;
    /* A program without a handler ignores the signal or ends, and that stays so. */
    if (watchers++ == 0 && sigaction(SIGINT, NULL, &action) == 0 && action.sa_handler != SIG_DFL &&
        action.sa_handler != SIG_IGN && action.sa_sigaction != on_interrupt) {
        program_action = action;
        action.sa_sigaction = on_interrupt;
        action.sa_flags |= SA_SIGINFO;
        sigaction(SIGINT, &action, NULL);
    }
    pthread_mutex_unlock(&lock);
}

void console_unwatch(void) {
    is_watching = false;
    pthread_mutex_lock(&lock);
    struct sigaction action;
    if (--watchers == 0 && sigaction(SIGINT, NULL, &action) == 0 &&
        action.sa_sigaction == on_interrupt)
        sigaction(SIGINT, &program_action, NULL);
    pthread_mutex_unlock(&lock);
}

static int on_progress(void *payload, const char *stage, uint64_t done, uint64_t total) {
    (void)payload, (void)stage, (void)done, (void)total;
    return is_watching && atomic_load(&interrupts) != interrupts_before;
}

/* Every statement would repeat a table's warnings, so those of late are remembered by hash. */
static void on_warning(void *payload, const char *message) {
    (void)payload;
    enum { REMEMBERED = 251 };
    static _Atomic uint64_t printed[REMEMBERED];
    uint64_t hash = 1;
    for (const char *at = message; *at; at++)
        hash = hash * 1000003 + (unsigned char)*at;
    if (atomic_exchange(&printed[hash % REMEMBERED], hash) != hash)
        fprintf(stderr, "lakedex: warning: %s\n", message);
}

void console_attach(ldx_options *options) {
    ldx_options_on_progress(options, on_progress, NULL);
    ldx_options_on_warning(options, on_warning, NULL);
}
