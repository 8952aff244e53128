/* The template of new accounts: from the config, and in the NSS module's file. */
#ifndef HOST_ACCOUNTS_TEMPLATE_H
#define HOST_ACCOUNTS_TEMPLATE_H

#include "common/nolibs/provisional.h"
#include "host/config/config.h"

/* The source that has `create`, or NULL. */
const struct source *template_source(const struct config *config);

/* A value of /etc/default/useradd. `key` ends in "=". */
const char *template_useradd_default(const char *key, const char *fallback);

/* The highest uid that a plain useradd gives out. */
uid_t template_useradd_last_uid(void);

/* Fails as `config` in a user namespace that lacks a part of uidRange. */
bool template_check_uid_map(struct error *error, const struct own_account *own);

/* The config must have a template_source(). It looks up the group, and reads useradd's defaults. */
bool template_from_config(struct error *error, const struct config *config, struct account_template *out);

struct bytes template_encode(const struct account_template *template);

/* False if the NSS module would not use the file. Only root can read it. */
bool template_read(struct account_template *out);

#endif
