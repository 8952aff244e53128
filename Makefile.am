ACLOCAL_AMFLAGS = -I m4
AM_DISTCHECK_CONFIGURE_FLAGS = --enable-werror --with-pamdir='$${prefix}/lib/security'

AM_CPPFLAGS = -I$(top_srcdir) -D_GNU_SOURCE -DBIN_DIR='"$(bindir)"' -DLIBEXEC_DIR='"$(libexecdir)"' \
	-DPAM_DIR='"$(pamdir)"' $(CRYPTO_CFLAGS) $(JANSSON_CFLAGS) $(YAML_CFLAGS)
AM_CFLAGS = -std=c11 $(WARNING_CFLAGS) $(HARDENING_CFLAGS)
AM_LDFLAGS = $(HARDENING_LDFLAGS)

EXTRA_DIST = LICENSE
CLEANFILES =

include common/local.am
include fetch/local.am
include cli/local.am
include packaging/completion/local.am
include packaging/systemd/local.am
if WITH_MODULE
include host/local.am
include pam/local.am
include nss/local.am
include verifier/local.am
include tests/unit/local.am
include tests/fuzz/local.am
include tests/bench/local.am
endif
include doc/local.am
include debian/local.am

# --disable-module changes what these do, so they are built again after each configure.
$(libnolibs_la_OBJECTS) $(pam_k8s_oidc_OBJECTS) $(pam_k8s_oidc_fetch_OBJECTS): Makefile

# These are shipped whole, so that a new test, example or page needs no line here.
EXTRA_DIST += tests examples doc packaging/rpm packaging/selinux README.md CHANGELOG.md CONTRIBUTING.md SECURITY.md \
	.github .clang-format .clang-tidy .flake8 .gitignore

dist-hook:
	find $(distdir) -depth \( -name __pycache__ -o -name .pytest_cache -o -name .deps -o -name .libs \
		-o -name .dirstamp -o -name '*.o' -o -name '*.lo' -o -name '*.log' -o -name '*.trs' \) -exec rm -rf {} +
