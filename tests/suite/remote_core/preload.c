/* Preloaded, it puts the stand-in in $STAND_IN where the host expects Linux's remoteproc and UIO.
 *
 * Their paths lead into that directory. A write to an attribute or a device is sent to the socket
 * `kernel` there, which answers with an errno. A device's maps are files, and the C library's
 * copies raise SIGBUS on the window, as they can on Arm's Device memory.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define REAL(name) ({ static __typeof__(name) *real; real ?: (real = dlsym(RTLD_NEXT, #name)); })
#define FILES 4096
#define PATH 256

/* The path of each open file whose writes are the kernel's to answer. */
static char *_Atomic answered[FILES];
/* The latest mapping of the window, which always has the same size. */
static _Atomic uintptr_t window, window_size;

static int starts(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static int is_answered(const char *path) {
    return starts(path, "/sys/class/remoteproc") || starts(path, "/sys/class/uio") ||
           starts(path, "/dev/uio");
}

static const char *redirect(const char *path, char moved[PATH]) {
    if (!is_answered(path) && !starts(path, "/lib/firmware")) return path;
    snprintf(moved, PATH, "%s%s", getenv("STAND_IN"), path);
    return moved;
}

static char *answered_path(int file) { return file >= 0 && file < FILES ? answered[file] : NULL; }

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int file = REAL(open64)(redirect(path, (char[PATH]){}), flags, va_arg(rest, mode_t));
    va_end(rest);
    if (file >= 0 && file < FILES && is_answered(path)) answered[file] = strdup(path);
    return file;
}

int close(int file) {
    char *path = answered_path(file);
    if (path) answered[file] = NULL, free(path);
    return REAL(close)(file);
}

DIR *opendir(const char *path) { return REAL(opendir)(redirect(path, (char[PATH]){})); }

int unlink(const char *path) { return REAL(unlink)(redirect(path, (char[PATH]){})); }

ssize_t write(int file, const void *bytes, size_t count) {
    const char *path = answered_path(file);
    if (!path) return REAL(write)(file, bytes, count);
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/kernel", getenv("STAND_IN"));
    int kernel = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), answer;
    if (connect(kernel, (struct sockaddr *)&address, sizeof address) ||
        send(kernel, path, strlen(path) + 1, 0) < 0 || send(kernel, bytes, count, 0) < 0 ||
        shutdown(kernel, SHUT_WR) || recv(kernel, &answer, 4, MSG_WAITALL) != 4)
        abort();
    close(kernel);
    return (errno = answer) ? -1 : (ssize_t)count;
}

void *mmap64(void *hint, size_t size, int protection, int flags, int file, off64_t offset) {
    if (!answered_path(file)) return REAL(mmap64)(hint, size, protection, flags, file, offset);
    char path[PATH];
    snprintf(path, PATH, "%s/map%ld", getenv("STAND_IN"), (long)(offset / getpagesize()));
    int map = REAL(open64)(path, O_RDWR | O_CLOEXEC);
    void *start = REAL(mmap64)(hint, size, protection, flags, map, 0);
    close(map);
    if (offset == 0) window_size = size, window = (uintptr_t)start;
    return start;
}

int munmap(void *start, size_t size) {
    if ((uintptr_t)start == window) window = 0;
    return REAL(munmap)(start, size);
}

static void touch(const void *at, size_t size) {
    uintptr_t start = window;
    if (start && size && (uintptr_t)at < start + window_size && (uintptr_t)at + size > start)
        signal(SIGBUS, SIG_DFL), raise(SIGBUS);
}

void *memmove(void *to, const void *from, size_t size) {
    return touch(to, size), touch(from, size), REAL(memmove)(to, from, size);
}

void *memcpy(void *to, const void *from, size_t size) { return memmove(to, from, size); }

void *memset(void *to, int byte, size_t size) {
    return touch(to, size), REAL(memset)(to, byte, size);
}
