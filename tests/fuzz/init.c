/* The input is the file for `init --from`. */
#include "cli/init/init.h"

#include "tests/fuzz/fuzz.h"

/* Whether no text from the input broke out of its quotes to become a key, a binding or a terminal's command. */
static bool is_harmless(struct error *error, const char *text)
{
    const struct node *root = tree_parse(error, "/fuzz/new.yaml", bytes_of(text));
    const struct config *config = root ? config_from_tree(error, root) : NULL;

    for (const char *c = text; *c; c++)
        if (*c != '\n' && (*c < ' ' || *c > '~'))
            return false;
    for (size_t i = 0; config && i < config->sources.count; i++) {
        const struct source *source = config->sources.at[i];

        if (source->is_cluster || source->issuers.count != 1 || source->jwks_url || source->jwks_file ||
            source->ca_file || source->proxy || source->own_account || list_has(&source->algorithms, "EdDSA"))
            return false;
    }
    return config && config->sources.count && root->count == 2; /* version and issuers */
}

bool fuzz_init(struct error *error, struct bytes input)
{
    struct config_writer writer;

    outside_reset(input);
    writer_start(error, &writer);

    const char *text = init_from(&writer, &(struct init_request){.from = INPUT_FILE}) ? writer_finish(&writer) : NULL;
    EXPECT(text ? is_harmless(error, text) : error->reason == REASON_CONFIG);
    return text;
}
