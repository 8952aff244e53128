# For RHEL 9 and its rebuilds. See doc/install.md.
%bcond_without qrencode
%global selinux_module %{_datadir}/selinux/packages/targeted/pam_k8s_oidc.pp

Name: pam-k8s-oidc
Version: 0.2.0
Release: 1%{?dist}
Summary: Log in with Kubernetes ServiceAccount and OIDC tokens
License: MIT
Source0: %{name}-%{version}.tar.gz
BuildRequires: gcc make pam-devel selinux-policy-devel systemd-rpm-macros
BuildRequires: pkgconfig(jansson) pkgconfig(libcurl) pkgconfig(libssl) pkgconfig(yaml-0.1)
%if %{with qrencode}
BuildRequires: pkgconfig(libqrencode)
%endif
Requires: ca-certificates

%description
The pam-k8s-oidc command signs a person in, and sends tokens of any length
through stock ssh and sudo. This is all that a client needs.

%package module
Summary: PAM module for Kubernetes ServiceAccount and OIDC tokens
Requires: %{name}%{?_isa} = %{version}-%{release}
Requires: pam%{?_isa}
Requires: (%{name}-selinux = %{version}-%{release} if selinux-policy-targeted)
Requires(pre): shadow-utils

%description module
With pam_k8s_oidc, pods, CI jobs and people log in to PAM services with a token
as the password. The module is off until it is named in a service's PAM stack.

%package selinux
Summary: SELinux policy for pam_k8s_oidc
BuildArch: noarch
Requires(post): policycoreutils selinux-policy-targeted
Requires(postun): policycoreutils

%description selinux
Lets login programs start the verifier, and confines it and its helper.

%prep
%setup -q

%build
%configure --with-pamdir=%{_libdir}/security --with-systemdunitdir=%{_prefix}/lib/systemd/system \
    --with-fetch-user=_pam-k8s-oidc --with%{!?with_qrencode:out}-qrencode
%make_build
make -C packaging/selinux -f %{_datadir}/selinux/devel/Makefile pam_k8s_oidc.pp

%install
%make_install
install -d %{buildroot}%{_localstatedir}/cache/pam-k8s-oidc %{buildroot}%{_localstatedir}/lib/pam-k8s-oidc
install -D -m 644 packaging/selinux/pam_k8s_oidc.pp %{buildroot}%{selinux_module}

%pre module
getent passwd _pam-k8s-oidc >/dev/null ||
    useradd --system --user-group --no-create-home --home-dir / --shell /sbin/nologin _pam-k8s-oidc

# The timer is enabled, since bans and renewal depend on it. It does nothing until there is a config.
%post module
systemctl daemon-reload || :
if [ "$1" = 1 ]; then
    systemctl enable pam-k8s-oidc-refresh.timer || :
    systemctl start pam-k8s-oidc-refresh.timer || :
fi

%preun module
if [ "$1" = 0 ]; then
    pam-k8s-oidc disable --force || :
    systemctl disable --now pam-k8s-oidc-refresh.timer || :
    systemctl stop pam-k8s-oidc-sessions.timer || :
fi

%post selinux
semodule --store targeted --priority 200 --install %{selinux_module}

%posttrans selinux
restorecon -R -i %{_libexecdir}/pam-k8s-oidc-* %{_localstatedir}/*/pam-k8s-oidc /run/pam-k8s-oidc || :

%postun selinux
if [ "$1" = 0 ]; then
    semodule --store targeted --priority 200 --remove pam_k8s_oidc || :
fi

%files
%license LICENSE
%{_bindir}/pam-k8s-oidc
%{_libexecdir}/pam-k8s-oidc-fetch
%{_datadir}/bash-completion/completions/pam-k8s-oidc
%{_mandir}/man1/*

%files module
%doc *.md doc examples
%{_libdir}/security/pam_k8s_oidc.so
%{_libdir}/libnss_k8s_oidc.so.2
%{_libexecdir}/pam-k8s-oidc-verify
%{_prefix}/lib/systemd/system/pam-k8s-oidc-*
%{_mandir}/man[58]/*
%dir %{_localstatedir}/cache/pam-k8s-oidc
%dir %{_localstatedir}/lib/pam-k8s-oidc

%files selinux
%{selinux_module}
