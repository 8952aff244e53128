#include "common/oidc/algorithm.h"

#include "common/util/text.h"

static const struct algorithm algorithms[] = {
    {"RS256", SCHEME_PKCS1, "SHA256", NULL, 0},     {"RS384", SCHEME_PKCS1, "SHA384", NULL, 0},
    {"RS512", SCHEME_PKCS1, "SHA512", NULL, 0},     {"PS256", SCHEME_PSS, "SHA256", NULL, 0},
    {"PS384", SCHEME_PSS, "SHA384", NULL, 0},       {"PS512", SCHEME_PSS, "SHA512", NULL, 0},
    {"ES256", SCHEME_ECDSA, "SHA256", "P-256", 32}, {"ES384", SCHEME_ECDSA, "SHA384", "P-384", 48},
    {"ES512", SCHEME_ECDSA, "SHA512", "P-521", 66}, {"EdDSA", SCHEME_EDDSA, NULL, "Ed25519", 32},
};

const struct algorithm *algorithm_find(const char *name)
{
    for (size_t i = 0; i < COUNT(algorithms); i++)
        if (text_is(algorithms[i].name, name))
            return &algorithms[i];
    return NULL;
}

const struct algorithm *algorithm_for_curve(const char *curve)
{
    for (size_t i = 0; i < COUNT(algorithms); i++)
        if (text_is(algorithms[i].curve, curve))
            return &algorithms[i];
    return NULL;
}

struct list algorithm_names(void)
{
    struct list names = {0};

    for (size_t i = 0; i < COUNT(algorithms); i++)
        list_add(&names, algorithms[i].name);
    return names;
}
