/* What the files of `init` share: its options, and the writer of the new config. */
#ifndef CLI_INIT_INIT_H
#define CLI_INIT_INIT_H

#include "common/util/bytes.h"

enum {
    INIT_TIMEOUT_MS = 20000 /* an exec plugin's first run can be slow */
};

/* The command's options. Any may be NULL. */
struct init_request {
    const char *kubeconfig, *context, *issuer, *from, *audience;
    const char *ca; /* the content of --ca-file */
};

/*
 * config_writer.c: the new config. Text from a server, a file or an option enters it only through writer_quote(),
 * writer_name() and writer_ca(), in comments too.
 *
 * As in sshd_config, "# " starts a comment, and a bare "#" a line that the reader may turn on.
 */

struct config_writer {
    struct error *error;
    struct buffer text;
    struct list examples; /* the lines of `bindings` */
    struct map *names;    /* of its sources */
    bool has_bad_utf8;    /* some text was not UTF-8 */
};

void writer_start(struct error *error, struct config_writer *writer);

/* Adds the examples, and reads the result as a login would. Returns it, or NULL. */
const char *writer_finish(struct config_writer *writer);

/* Adds text and a line break. */
void writer_line(struct config_writer *writer, const char *format, ...) PRINTF_LIKE(2, 3);

/* The text as a YAML string: one line of printable ASCII. */
const char *writer_quote(struct config_writer *writer, const char *text);
const char *writer_quote_list(struct config_writer *writer, const struct list *texts);

/* Adds a key of the current source, unless the text is NULL. */
void writer_key(struct config_writer *writer, const char *key, const char *text);

/* Adds `usernameClaim`, and `lowercaseUsername` if that claim is an address. */
void writer_username(struct config_writer *writer, const char *claim);

/* Adds `caData` with the certificates in `pem`, and nothing else of it, such as a private key. */
void writer_ca(struct config_writer *writer, const char *pem);

/* Starts a source, and returns its name: `wanted`, made unique and without odd characters. */
const char *writer_name(struct config_writer *writer, const char *wanted);

/* Adds an example binding, commented out. `condition` is YAML. */
void writer_example(struct config_writer *writer, const char *source, const char *condition);

/* The condition for that binding if anyone can get a token from this issuer, else NULL. */
const char *writer_shared_issuer_condition(const char *issuer_url);

/* An audience that stands for this host. */
const char *writer_host_audience(void);

/* The host of an https URL. */
const char *writer_url_host(const char *url);

/* issuer.c and search.c. Each adds `issuers` to the new config. */
bool init_issuer(struct config_writer *writer, const struct init_request *request);
bool init_from(struct config_writer *writer, const struct init_request *request);

#endif
