/* What an account will look like before it is made. */
#include "common/nolibs/provisional.h"

#include <string.h>

#include "common/nolibs/frame.h"

enum {
    NOBODY = 65534,
    NO_16_BIT_UID = 65535,
};

/* A package that is installed later would take over an account of such a name. sudoers may also list the name. */
static const char well_known[] =
    " abrt adm admin administrator alertmanager almalinux amavis ansible apache apache2 asterisk at audit avahi"
    " avahi-autoipd azureuser backup bacula bin bind bitnami caddy cassandra centos ceph chrony clamav clickhouse"
    " cloud-user cockpit-ws cockroach colord consul containerd core couchdb cron crontab cups cyrus daemon dbus"
    " dd-agent debian dhcp dhcpcd dhcpd dnsmasq docker dovecot dovenull ec2-user elasticsearch etcd exim fedora"
    " freerad ftp fwupd-refresh games gdm geoclue git gitea gitlab gitlab-runner gitolite gnats grafana guest hadoop"
    " halt haproxy hdfs http httpd influxdb irc jenkins kafka keycloak kibana kube kubelet kubernetes landscape ldap"
    " libvirt libvirt-qemu lightdm list logstash lp lxd mail mailman mailnull man mariadb memcache memcached"
    " messagebus minio mongod mongodb mosquitto mssql munin mysql nagios named nats netdata news nfsnobody nginx"
    " nobody node-exporter node_exporter nogroup nomad nrpe nscd nslcd ntp ntpsec opc opendkim openldap opensearch"
    " openvpn operator oracle pgbouncer pi polkitd pollinate postfix postgres postgresql postmaster prometheus proxy"
    " pulse puppet qemu rabbitmq redis rocky root rpc rpcuser rtkit salt saned sddm shutdown smmsp smmta snmp solr"
    " splunk squid ssh sshd ssm-user sssd statd sudo sync sys syslog system tcpdump telegraf tftp tomcat toor tor"
    " traefik tss ubuntu unbound usbmux uucp uuidd vagrant valkey varnish vault vmail webmaster wheel www www-data"
    " wwwrun zabbix zookeeper ";
static const char *const well_known_prefixes[] = {"debian-", "snap_", "snapd-", "systemd-"};

bool provisional_range_is_valid(long long first_uid, long long last_uid)
{
    return LOWEST_NEW_UID <= first_uid && first_uid <= last_uid && last_uid <= HIGHEST_NEW_UID &&
           (last_uid < NOBODY || first_uid > NO_16_BIT_UID);
}

bool provisional_path_is_valid(const char *path)
{
    return path && *path == '/' && !strpbrk(path, ":\n") && strlen(path) + MAX_ACCOUNT_NAME_BYTES + 1 < PATH_MAX;
}

bool provisional_decode(struct bytes input, struct account_template *out)
{
    struct frame frame;

    if (!frame_decode(input, &frame))
        return false;

    int64_t first_uid = frame_number(&frame, TEMPLATE_FIRST_UID), last_uid = frame_number(&frame, TEMPLATE_LAST_UID);
    int64_t gid = frame_number(&frame, TEMPLATE_GID);
    *out = (struct account_template){
        .config = frame.field[TEMPLATE_CONFIG].data,
        .first_uid = (uid_t)first_uid,
        .last_uid = (uid_t)last_uid,
        .gid = (gid_t)gid,
        .home_base = frame.field[TEMPLATE_HOME_BASE].data,
        .shell = frame.field[TEMPLATE_SHELL].data,
        .listed = frame.field[TEMPLATE_LISTED],
    };
    if (!out->config || !provisional_range_is_valid(first_uid, last_uid))
        return false;
    if (gid <= 0 || gid >= UINT32_MAX)
        return false;
    return provisional_path_is_valid(out->home_base) && provisional_path_is_valid(out->shell);
}

bool provisional_name_is_plain(const char *name)
{
    return strspn(name, LOWER) > 0 && text_only(name, LOWER DIGITS "._-") && strlen(name) <= MAX_ACCOUNT_NAME_BYTES;
}

static bool is_well_known(const char *name)
{
    for (size_t i = 0; i < COUNT(well_known_prefixes); i++)
        if (text_after(name, well_known_prefixes[i]))
            return true;
    for (const char *found = strstr(well_known, name); found; found = strstr(found + 1, name))
        if (found[-1] == ' ' && found[strlen(name)] == ' ')
            return true;
    return false;
}

const char *provisional_name_error(const char *name, struct bytes listed)
{
    if (!provisional_name_is_plain(name))
        return "a new name must start with a to z, and have at most 32 of a to z, 0 to 9, \".\", \"_\" and \"-\"";
    if (is_well_known(name))
        return "it is the name of a well-known system or service account";
    for (const char *other = frame_next_string(listed, NULL); other; other = frame_next_string(listed, other))
        if (text_is(other, name))
            return "a role lists it under accounts";
    return NULL;
}

/* 64-bit FNV-1a. With so few uids, any hash has collisions. So the host refuses a uid that is or was in use. */
uid_t provisional_uid(const struct account_template *template, const char *name)
{
    uint64_t hash = 0xcbf29ce484222325;

    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * 0x100000001b3;
    return template->first_uid + (uid_t)(hash % (template->last_uid - template->first_uid + 1));
}
