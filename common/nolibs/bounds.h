/* The limits that several files share. Input past a limit is refused. doc/config.md lists them for users. */
#ifndef COMMON_NOLIBS_BOUNDS_H
#define COMMON_NOLIBS_BOUNDS_H

enum {
    MAX_TOKEN_BYTES = 64 * 1024,
    MAX_TOKEN_PARTS = 132,
    MAX_YAML_BYTES = 4 * 1024 * 1024, /* a config with its drop-ins, or a kubeconfig */
    MAX_YAML_VALUES = 500000,         /* counted with aliases expanded */
    MAX_DROP_INS = 4000,
    MAX_FILE_BYTES = 1024 * 1024,  /* any other file */
    MAX_REPLY_BYTES = 1024 * 1024, /* from a server or a plugin */
    MAX_NESTING = 64,              /* of JSON and of YAML */
    MAX_KEYS = 1000,               /* in one key set */
    MAX_SOURCES = 1000,            /* issuers and clusters together */
    MAX_ALIASES = 16,              /* of one source */
    MAX_AUDIENCES = 100,           /* of one source */
    MAX_TIMEOUT_SECONDS = 3600,
    MAX_LINKS = 40, /* symbolic links on the way to one file, as in Linux */
};

#endif
