/* `status`: what a login would send, from the files alone. It asks no provider, and runs no source of tokens. */
#include <stdlib.h>
#include <sys/stat.h>

#include "cli/cli.h"
#include "cli/tokens/child.h"
#include "cli/tokens/sign_in.h"
#include "cli/tokens/token_source.h"
#include "cli/tokens/user_askpass.h"
#include "common/util/text.h"

enum {
    SSH_LIMIT_MS = 15 * 1000
};

/* A member that is not known is NULL. */
struct profile_status {
    const struct profile *profile;
    const char *source, *source_value; /* the profile's key that gives the token */
    const char *username, *token_ends, *sign_in_ends;
    struct list groups, audiences;
    bool has_unverified_email, has_expired, is_renewed;
    const char *problem; /* why the next login would get no token, and the fix */
};

static bool as_json;

/* ssh's config may give the host another name, and a profile must fit that one. */
static const char *name_in_prompt(const char *destination)
{
    struct tool ssh = {.what = "ssh", .limit_ms = SSH_LIMIT_MS, .environment = user_askpass_environment()};
    const char *at = strrchr(destination, '@');
    const char *name = at ? at + 1 : destination;
    struct bytes settings;

    if (getenv(HOST_VARIABLE)) /* a `Match exec` of that ssh has started this process */
        return name;
    list_add(&ssh.environment, xformat(HOST_VARIABLE "=%s", name));
    ssh.arguments = text_split("ssh -G -T --", " ");
    list_add(&ssh.arguments, destination);
    if (child_capture(IGNORE_ERROR, ssh, &settings) != CAPTURE_SUCCEEDED)
        return name;

    const struct list lines = text_split(settings.data, "\n");
    FOR_EACH (const char *line, &lines) {
        if (text_after(line, "hostkeyalias "))
            return text_after(line, "hostkeyalias ");
        if (text_after(line, "hostname "))
            name = text_after(line, "hostname ");
    }
    return name;
}

/* Only the host knows its groupsClaim. These are the names that doc/providers.md uses. */
static struct list groups_in(const json_t *claims)
{
    static const char *const names[] = {"groups", "groups_direct", "roles"};
    struct list groups = {0};

    for (size_t i = 0; i < COUNT(names); i++)
        json_to_list(json_object_get(claims, names[i]), &groups);
    return groups;
}

static void describe_token(const struct token *token, struct profile_status *status)
{
    status->username = signed_in_name(token->claims);
    status->has_unverified_email = signed_in_has_unverified_email(token->claims);
    status->groups = groups_in(token->claims);
    status->audiences = token->audiences;
    status->token_ends = date_format(token->expires.seconds);
}

static void describe_sign_in(struct profile_status *status)
{
    const struct profile *profile = status->profile;
    struct stored stored;
    struct error error;
    struct token token;

    if (!signed_in_peek(&error, profile, &stored)) {
        status->problem = error_message(&error);
        return;
    }
    if (!token_parse(IGNORE_ERROR, stored.id_token, &token))
        return;
    describe_token(&token, status);

    int64_t expiry = signed_in_expiry(&stored, &token);
    status->token_ends = date_format(expiry);
    status->has_expired = clock_wall_ms() / 1000 >= expiry;
    status->is_renewed = stored.refresh_token != NULL;
    /* After an outage, a token that has not ended still serves. */
    if (stored.failure && (status->has_expired || !text_ends(stored.failure, TRY_LATER)))
        status->problem = stored.failure;

    int64_t end = INT64_MAX;
    if (stored.key)
        end = stored.signed_in_at + profile->max_sign_in_age;
    if (!stored.refresh_token && expiry < end)
        end = expiry;
    if (end != INT64_MAX)
        status->sign_in_ends = date_format(end);
}

static void describe_file(struct profile_status *status)
{
    struct client_token client_token;
    struct error error;
    struct token token;
    struct stat file;

    if (stat(status->profile->token_file, &file) == 0 && !S_ISREG(file.st_mode))
        return; /* reading a pipe would use its token up */
    if (!token_source_get(&error, status->profile, NULL, false, &client_token)) {
        status->problem = error_message(&error);
        return;
    }
    if (token_parse(&error, client_token.token, &token))
        describe_token(&token, status);
    else if (!strchr(client_token.token, '~')) /* a bound token has more than one JWS */
        status->problem = error_message(&error);
    status->has_expired = !token_source_answer(&error, &client_token, NULL);
    if (status->has_expired)
        status->problem = error_message(&error);
}

static struct profile_status describe(const struct profile *profile)
{
    /* A command is not shown, because a token may stand in it. */
    struct profile_status status = {.profile = profile, .source = "tokenCommand"};

    if (profile->issuer_url) {
        status.source = "issuerUrl";
        status.source_value = profile->issuer_url;
        describe_sign_in(&status);
    } else if (profile->token_file) {
        status.source = "tokenFile";
        describe_file(&status);
    } else if (profile->kubeconfig) {
        status.source = "kubeconfig";
        status.source_value = profile->kubeconfig;
    }
    return status;
}

/* What the token for this host is for, or NULL if that is not known before a login. */
static const char *audience_for(const struct profile_status *status, const char *host)
{
    if (status->profile->bound_client_id)
        return token_source_audience(host);
    if (status->profile->issuer_url)
        return status->profile->client_id;
    if (status->audiences.count)
        return list_join(&status->audiences, " ");
    return NULL;
}

static json_t *as_object(const struct profile_status *status)
{
    const struct profile *profile = status->profile;
    json_t *object =
        json_pack("{ss so ss ss? sb sb ss? so ss? sb ss? sn}", "name", profile->name, "hosts",
                  json_from_list(&profile->hosts), "source", status->source, "issuerUrl", profile->issuer_url, "bound",
                  profile->bound_client_id != NULL, "replayable", profile_bare_warning(profile) != NULL, "username",
                  status->username, "groups", json_from_list(&status->groups), "tokenEnds", status->token_ends,
                  "renewable", status->is_renewed, "signInEnds", status->sign_in_ends, "problem");

    json_set_text(object, "problem", status->problem);
    return object;
}

static void print_profile(const struct profile_status *status)
{
    const struct profile *profile = status->profile;

    cli_print(stdout, "Profile %s, for %s", profile->name, list_join(&profile->hosts, " "));
    cli_print(stdout, "  source    %s", status->source_value ? status->source_value : status->source);
    if (status->username && status->has_unverified_email)
        cli_print(stdout, "  you       %s (the provider has not verified this address)", status->username);
    else if (status->username)
        cli_print(stdout, "  you       %s", status->username);
    if (status->token_ends) {
        const char *groups = status->groups.count ? list_join(&status->groups, ", ") : "none in the token";
        const char *verb = status->has_expired ? "ended" : "ends";
        const char *renewal = status->is_renewed ? "; a login renews it when needed" : "";

        cli_print(stdout, "  groups    %s", groups);
        cli_print(stdout, "  token     %s at %s%s", verb, status->token_ends, renewal);
    }
    if (status->sign_in_ends)
        cli_print(stdout, "  sign-in   ends at %s, at the latest", status->sign_in_ends);
    else if (status->is_renewed)
        cli_print(stdout, "  sign-in   lasts as long as the provider allows");
    if (status->problem)
        cli_print(stdout, "  problem   %s", status->problem);
    if (profile_bare_warning(profile))
        cli_print(stdout, "%s", profile_bare_warning(profile));
}

/* Reports on the profile that `host` fits, or on all if it is NULL. Returns whether each can give a token. */
static bool report_profiles(const struct list *profiles, const char *host, json_t *report)
{
    const struct profile *chosen = NULL;
    bool is_ready = true;

    if (host)
        chosen = profile_for_host(profiles, host);
    FOR_EACH (const struct profile *profile, profiles) {
        if (host && profile != chosen)
            continue;

        const struct profile_status status = describe(profile);
        json_array_append_new(json_object_get(report, "profiles"), as_object(&status));
        if (host)
            json_set_text(report, "audience", audience_for(&status, host));
        if (!as_json)
            print_profile(&status);
        if (status.problem)
            is_ready = false;
    }
    return is_ready;
}

static void print_rest(const json_t *report)
{
    const char *host = json_text(report, "host"), *audience = json_text(report, "audience");

    if (json_text(report, "problem"))
        cli_print(stdout, "Problem: %s", json_text(report, "problem"));
    else if (host && audience)
        cli_print(stdout, "%s fits this profile, with the audience %s.", host, audience);
    else if (host)
        cli_print(stdout, "%s fits this profile. Its source chooses the audience.", host);
    if (user_askpass_is_replaced())
        cli_print(stdout, "This shell has run env, so plain ssh gets tokens.");
    else
        cli_print(stdout, "This shell has not run env. For plain ssh to get tokens, " RUN_ENV);
}

static int status(char **arguments)
{
    json_t *report =
        json_pack("{sb sn sn sn s[]}", "env", user_askpass_is_replaced(), "host", "audience", "problem", "profiles");
    struct list profiles = {0};
    struct error error;

    if (arguments[0] && (!text_is_word(arguments[0]) || text_after(arguments[0], "eyJ")))
        return cli_bad_usage(&status_command, "HOST must be a host, as you give it to ssh");
    cli_forbid_core_file();
    if (!profiles_load(&error, &profiles))
        return cli_fail(&error, EXIT_CANNOT_TELL);

    const char *host = NULL;
    if (arguments[0])
        host = name_in_prompt(arguments[0]);
    json_set_text(report, "host", host);
    if (host && !profile_for_host(&profiles, host)) {
        profiles_explain_miss(&error, &profiles, host);
        json_set_text(report, "problem", error_message(&error));
    } else if (!profiles.count) {
        json_set_text(report, "problem", NO_PROFILE_YET);
    }

    bool is_ready = report_profiles(&profiles, host, report) && !json_text(report, "problem");
    if (as_json)
        puts(json_dumps(report, JSON_INDENT(2) | JSON_ENSURE_ASCII));
    else
        print_rest(report);
    return is_ready ? EXIT_YES : EXIT_NO;
}

const struct command status_command = {
    .name = "status",
    .usage = "[HOST] [--json]",
    .summary = "Say who you are signed in as, until when, and which token a host would get.",
    .options = (const struct cli_option[]){{"json", NULL, "print a JSON object", .flag = &as_json}, {0}},
    .takes_name = true,
    .run = status,
};
