/* Lines on stderr. They bypass stdio, whose state belongs to the program. */
#include "loader.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_set(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value && strcmp(value, "0");
}

bool is_quiet(void)
{
    return is_set("ARCHSPLIT_QUIET");
}

/* A closed pipe on stderr must not end the process. */
static void write_without_sigpipe(const char *line, size_t size)
{
    sigset_t pipe_signal, before;
    sigemptyset(&pipe_signal);
    sigaddset(&pipe_signal, SIGPIPE);
    sigprocmask(SIG_BLOCK, &pipe_signal, &before);
    if (write(STDERR_FILENO, line, size) < 0 && errno == EPIPE && !sigismember(&before, SIGPIPE))
        sigtimedwait(&pipe_signal, NULL, &(struct timespec){0});
    sigprocmask(SIG_SETMASK, &before, NULL);
}

__attribute__((format(printf, 2, 0))) static void print_line(const char *prefix, const char *format, va_list arguments)
{
    char line[2048];
    const int saved_errno = errno, used = snprintf(line, sizeof line, "%s", prefix);
    vsnprintf(line + used, sizeof line - used, format, arguments);
    const size_t size = strlen(line);
    /* File names must not steer the terminal. */
    for (size_t i = 0; i < size; i++)
        if ((unsigned char)line[i] < ' ' || line[i] == 0x7f)
            line[i] = '?';
    line[size] = '\n';
    write_without_sigpipe(line, size + 1);
    errno = saved_errno;
}

void warn_user(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!is_quiet())
        print_line("archsplit: ", format, arguments);
    va_end(arguments);
}

void explain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (is_set("ARCHSPLIT_DEBUG") && !is_quiet())
        print_line("archsplit: debug: ", format, arguments);
    va_end(arguments);
}
