/* Reading and replacing whole files. A failure to read is a `config` error that names the file. */
#ifndef COMMON_UTIL_FILE_H
#define COMMON_UTIL_FILE_H

#include <dirent.h>
#include <sys/types.h>
#include <time.h>

#include "common/util/bytes.h"
#include "common/util/error.h"

/* A caller that reads a file chooses one of the two openers below. An opener returns -1 on failure. */
typedef int file_opener(struct error *error, const char *path);

/* For a host: only a regular file that passes the ownership rule of safe_path.h. */
file_opener file_open_safe;

/* For a client, which reads its user's own files: any file, pipes included. */
file_opener file_open_any;

bool file_read(struct error *error, file_opener *opener, const char *path, size_t limit, struct bytes *out);

/* The same for a file that is open. */
bool file_read_open(struct error *error, const char *path, int fd, size_t limit, struct bytes *out);

/* Reads a token, a secret, PEM or JSON, without a byte-order mark or the white space around it. */
const char *file_read_text(struct error *error, file_opener *opener, const char *path);

/* The lines of one of the system's files, without the empty ones. There are none if it cannot be read. */
struct list file_read_lines(const char *path);

/* The paths that fit a shell pattern, in order. */
struct list file_glob(const char *pattern);

/* What file_read_text() does to the bytes, for text that comes from elsewhere. NULL if they hold a NUL. */
const char *file_clean_text(struct bytes bytes);

/* `path` as seen from the directory of `file`. */
const char *file_beside(const char *file, const char *path);

/* `path` as seen from the working directory. */
const char *file_absolute(struct error *error, const char *path);

/* True only if there is certainly no such file. */
bool file_is_absent(const char *path);

/* Whether the two paths are equal, or lead to one file. */
bool file_is_same(const char *path, const char *other);

/* What a symbolic link holds, or NULL with errno set. */
const char *file_read_link(const char *path);

/* The path, and then each path that its symbolic links lead to, one after another. Past MAX_LINKS it stops. */
struct list file_link_chain(const char *path);

/* The path of the running program, or NULL. */
const char *file_own_program(void);

/*
 * Replaces `name` in `directory` atomically, so that a reader sees the old content or the new. With `durable`, the
 * new content is on disk before this returns. On failure it sets errno.
 */
bool file_replace(int directory, const char *name, mode_t mode, struct bytes content, bool durable);

/* The same, giving the file this modification time. */
bool file_replace_dated(int directory, const char *name, mode_t mode, struct bytes content, struct timespec date);

/* Opens a directory below another for readdir(), or returns NULL. */
DIR *file_list(int parent, const char *name);

#endif
