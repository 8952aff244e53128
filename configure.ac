AC_PREREQ([2.69])
AC_INIT([pam-k8s-oidc], [0.3.0])
AC_CONFIG_SRCDIR([pam/module.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static pic-only])

PKG_CHECK_MODULES([CRYPTO], [libcrypto >= 3.0])
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.13])
PKG_CHECK_MODULES([YAML], [yaml-0.1 >= 0.2.2])
PKG_CHECK_MODULES([CURL], [libcurl >= 7.76 libssl])

dnl The helper sets its CA on libcurl's own SSL_CTX, so both must use one OpenSSL.
AC_MSG_CHECKING([whether libcurl uses this OpenSSL])
saved_CFLAGS=$CFLAGS saved_LIBS=$LIBS
CFLAGS="$CFLAGS $CURL_CFLAGS" LIBS="$CURL_LIBS $CRYPTO_LIBS $LIBS"
AC_RUN_IFELSE([AC_LANG_PROGRAM([[#include <curl/curl.h>
                                 #include <openssl/crypto.h>
                                 #include <string.h>]],
    [[const char *theirs = curl_version_info(CURLVERSION_NOW)->ssl_version;
      return !theirs || strncmp(theirs, "OpenSSL/", 8) != 0 || theirs[8] != OpenSSL_version(OPENSSL_VERSION)[8];]])],
  [AC_MSG_RESULT([yes])],
  [AC_MSG_ERROR([libcurl must be built with this OpenSSL, not with GnuTLS or another library (libcurl4-openssl-dev)])],
  [AC_MSG_RESULT([cannot tell in a cross build])])
CFLAGS=$saved_CFLAGS LIBS=$saved_LIBS

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AC_ARG_ENABLE([module], [AS_HELP_STRING([--disable-module], [build only the client, which needs no PAM])])
AM_CONDITIONAL([WITH_MODULE], [test "$enable_module" != no])
AS_IF([test "$enable_module" = no], [AC_DEFINE([WITHOUT_MODULE], [1], [only the client is built])],
  [AC_CHECK_HEADER([security/pam_ext.h], [], [AC_MSG_ERROR([Linux-PAM's headers are missing (libpam0g-dev)])])])

AC_ARG_WITH([qrencode],
  [AS_HELP_STRING([--without-qrencode], [show no QR code in browser sign-in @<:@default: show one if libqrencode is found@:>@])],
  [], [with_qrencode=auto])
AS_IF([test "$with_qrencode" != no],
  [PKG_CHECK_MODULES([QRENCODE], [libqrencode],
    [AC_DEFINE([HAVE_QRENCODE], [1], [libqrencode is there])],
    [AS_IF([test "$with_qrencode" = yes], [AC_MSG_ERROR([libqrencode is missing (libqrencode-dev)])])])])

AC_ARG_WITH([fetch-user],
  [AS_HELP_STRING([--with-fetch-user=NAME], [the user that the helper becomes before it connects @<:@nobody@:>@])],
  [], [with_fetch_user=nobody])
AC_DEFINE_UNQUOTED([FETCH_USER], ["$with_fetch_user"], [the helper's user])

AC_ARG_WITH([pamdir],
  [AS_HELP_STRING([--with-pamdir=DIR], [where to install the module @<:@beside the system's pam_permit.so@:>@])],
  [pamdir=$withval], [pamdir=])
AS_IF([test "$enable_module" != no], [
AC_MSG_CHECKING([for the directory of PAM modules])
multiarch=`$CC -print-multiarch 2>/dev/null`
for dir in "/lib/$multiarch" "/usr/lib/$multiarch" /lib64 /usr/lib64 /lib /usr/lib; do
  AS_IF([test -z "$pamdir" && test -e "$dir/security/pam_permit.so"], [pamdir=`echo "$dir/security" | tr -s /`])
done
AS_CASE([$pamdir], [/* | '$'*], [], [AC_MSG_ERROR([not found; give an absolute path with --with-pamdir])])
AC_MSG_RESULT([$pamdir])
])
AC_SUBST([pamdir])

AC_ARG_WITH([systemdunitdir],
  [AS_HELP_STRING([--with-systemdunitdir=DIR], [where to install the refresh timer @<:@PREFIX/lib/systemd/system@:>@])],
  [systemdunitdir=$withval], [systemdunitdir='${prefix}/lib/systemd/system'])
AS_CASE([$systemdunitdir], [/* | '$'* | no], [], [AC_MSG_ERROR([give --with-systemdunitdir an absolute path])])
AC_SUBST([systemdunitdir])
AM_CONDITIONAL([HAVE_SYSTEMD_UNITS], [test "$systemdunitdir" != no && test "$enable_module" != no])

dnl A release has the man pages ready-made. A checkout has them only with lowdown.
AC_ARG_VAR([LOWDOWN], [the Markdown converter that makes the man pages, or "no"])
AC_CHECK_PROG([LOWDOWN], [lowdown], [lowdown], [no])
AM_CONDITIONAL([HAVE_LOWDOWN], [test "$LOWDOWN" != no])
AM_CONDITIONAL([HAVE_MAN_PAGES], [test "$LOWDOWN" != no || test -e "$srcdir/doc/pam_k8s_oidc.8"])

dnl TRY_FLAGS(VARIABLE, FLAG...) appends each flag with which a program builds without a warning.
AC_DEFUN([TRY_FLAGS], [
  for flag in $2; do
    AC_MSG_CHECKING([whether $CC takes $flag])
    saved_CFLAGS=$CFLAGS
    CFLAGS="$CFLAGS -Werror $flag"
    AC_LINK_IFELSE([AC_LANG_SOURCE([[#include <string.h>
                                     int main(int argc, char **argv) { return (int)strlen(argv[argc - 1]); }]])],
      [$1="$$1 $flag"; AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no])])
    CFLAGS=$saved_CFLAGS
  done
  AC_SUBST([$1])
])

TRY_FLAGS([WARNING_CFLAGS], [-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes \
  -Wmissing-prototypes -Wwrite-strings -Wvla -Wundef -Wimplicit-fallthrough -Wno-missing-field-initializers])
TRY_FLAGS([HARDENING_CFLAGS], [-fstack-protector-strong -fstack-clash-protection -fcf-protection=full \
  -mbranch-protection=standard -ftrivial-auto-var-init=zero -fno-delete-null-pointer-checks -fno-strict-aliasing \
  -fvisibility=hidden -ffunction-sections -fdata-sections])
AS_CASE(["$CPPFLAGS $CFLAGS"], [*_FORTIFY_SOURCE* | *-fsanitize*], [],
  [TRY_FLAGS([HARDENING_CFLAGS], [-D_FORTIFY_SOURCE=3])])
TRY_FLAGS([HARDENING_LDFLAGS], [-Wl,-z,relro -Wl,-z,now -Wl,-z,noexecstack -Wl,--as-needed -Wl,--gc-sections])
TRY_FLAGS([PIE_CFLAGS], [-fPIE])
AS_IF([test -n "$PIE_CFLAGS"], [AC_SUBST([PIE_LDFLAGS], [-pie])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
