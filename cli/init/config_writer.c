/* Builds the text of the new config, quotes what goes into it, and checks that the result loads. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>
#include <yaml.h>

#include "cli/init/init.h"
#include "common/nolibs/bounds.h"
#include "common/util/text.h"
#include "host/config/config.h"

#define NAME_BYTES LOWER UPPER DIGITS "-._"

enum {
    MAX_NAME_BYTES = 63
};

void writer_start(struct error *error, struct config_writer *writer)
{
    *writer = (struct config_writer){.error = error, .names = map_new()};
    writer_line(writer, "# Written by pam-k8s-oidc init. It lets no one in until you add a binding and a role.\n"
                        "# Save it as " DEFAULT_CONFIG_PATH ", then run: pam-k8s-oidc check --online\n"
                        "version: 1\n");
}

const char *writer_finish(struct config_writer *writer)
{
    struct error *error = writer->error;

    writer_line(writer,
                "# Who holds which role. Remove each leading \"#\" below, and replace what is in capitals.\n"
                "#bindings:\n%s\n\n"
                "# What a role opens on this host.\n"
                "#roles:\n"
                "#  login: {services: [sshd], accounts: [ACCOUNT], maxSession: 12h}",
                list_join(&writer->examples, "\n"));
    if (writer->has_bad_utf8) {
        error_set(error, REASON_CONFIG, "a name or a value is not UTF-8 text, so no config can hold it");
        return NULL;
    }
    if (writer->text.size > MAX_YAML_BYTES) {
        error_set(error, REASON_CONFIG, "the config would be larger than the limit for a config file");
        return NULL;
    }

    struct bytes text = buffer_bytes(&writer->text);
    const struct node *root = tree_parse(error, "the new config", text);
    if (!root || !config_from_tree(error, root))
        return NULL;
    return text.data;
}

void writer_line(struct config_writer *writer, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    const char *line = xvformat(format, args);
    va_end(args);
    buffer_add(&writer->text, line, strlen(line));
    buffer_add(&writer->text, "\n", 1);
}

static bool emit_quoted(yaml_emitter_t *emitter, const char *text)
{
    yaml_event_t event;

    if (!yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING) || !yaml_emitter_emit(emitter, &event))
        return false;
    if (!yaml_document_start_event_initialize(&event, NULL, NULL, NULL, 1) || !yaml_emitter_emit(emitter, &event))
        return false;
    if (!yaml_scalar_event_initialize(&event, NULL, NULL, (yaml_char_t *)text, -1, 1, 1,
                                      YAML_DOUBLE_QUOTED_SCALAR_STYLE))
        return false;
    return yaml_emitter_emit(emitter, &event) && yaml_emitter_flush(emitter);
}

/* JSON's quoting would not do: YAML also breaks lines at U+0085 and U+2028, and has no surrogate pairs. */
const char *writer_quote(struct config_writer *writer, const char *text)
{
    size_t capacity = strlen(text) * 4 + sizeof("\"\"\n"), size = 0;
    unsigned char *out = xalloc(capacity);
    yaml_emitter_t emitter;

    if (!yaml_emitter_initialize(&emitter))
        out_of_memory();
    yaml_emitter_set_output_string(&emitter, out, capacity, &size);
    yaml_emitter_set_width(&emitter, -1);
    errno = 0;
    if (!emit_quoted(&emitter, text))
        writer->has_bad_utf8 = true;
    if (errno == ENOMEM)
        out_of_memory();
    yaml_emitter_delete(&emitter);
    return (const char *)out;
}

const char *writer_quote_list(struct config_writer *writer, const struct list *texts)
{
    struct list quoted = {0};

    FOR_EACH (const char *text, texts)
        list_add(&quoted, writer_quote(writer, text));
    return xformat("[%s]", list_join(&quoted, ", "));
}

void writer_key(struct config_writer *writer, const char *key, const char *text)
{
    if (text)
        writer_line(writer, "    %s: %s", key, writer_quote(writer, text));
}

void writer_username(struct config_writer *writer, const char *claim)
{
    writer_key(writer, "usernameClaim", claim);
    if (text_is(claim, "email") || text_is(claim, "upn"))
        writer_line(writer,
                    "    # A provider may spell an address with capitals. This makes it lower case.\n"
                    "    # Write the address in lower case in bindings, and in RBAC if this host asks a cluster.\n"
                    "    lowercaseUsername: true");
}

void writer_ca(struct config_writer *writer, const char *pem)
{
    const struct list lines = text_split(pem, "\r\n");
    bool inside = false;

    writer_line(writer, "    caData: |");
    FOR_EACH (const char *untrimmed, &lines) {
        const char *line = text_trim(untrimmed);

        if (text_after(line, "-----BEGIN "))
            inside = text_ends(line, " CERTIFICATE-----");
        if (inside && *line)
            writer_line(writer, "      %s", text_escape(line, "", MAX_YAML_BYTES));
        if (text_after(line, "-----END "))
            inside = false;
    }
}

const char *writer_name(struct config_writer *writer, const char *wanted)
{
    struct list pieces = {0};

    while (*wanted) {
        size_t size = strspn(wanted, NAME_BYTES);

        if (size)
            list_add(&pieces, text_slice(wanted, size));
        wanted += size;
        wanted += strcspn(wanted, NAME_BYTES);
    }
    if (pieces.count == 0)
        list_add(&pieces, "main");

    const char *stem = xformat("%.*s", MAX_NAME_BYTES, list_join(&pieces, "-"));
    const char *name = stem;
    for (unsigned number = 2; map_get(writer->names, name); number++)
        name = xformat("%s-%u", stem, number);
    map_put(writer->names, name, name);
    writer_line(writer, "  - name: %s", writer_quote(writer, name));
    return name;
}

void writer_example(struct config_writer *writer, const char *source, const char *condition)
{
    list_add(&writer->examples,
             xformat("#  - from: %s\n#    %s\n#    roles: [login]", writer_quote(writer, source), condition));
}

const char *writer_shared_issuer_condition(const char *issuer_url)
{
    const char *rule = shared_issuer_example(issuer_url);

    return rule ? xformat("claims: {%s}", rule) : NULL;
}

const char *writer_host_audience(void)
{
    char host[HOST_NAME_MAX + 1] = "";

    if (gethostname(host, sizeof(host)) != 0 || !text_only(host, NAME_BYTES))
        return "ssh://localhost";
    return xformat("ssh://%s", host);
}

const char *writer_url_host(const char *url)
{
    const char *host = url + strlen("https://");

    return text_slice(host, strcspn(host, ":/?"));
}
