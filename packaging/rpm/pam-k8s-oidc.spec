# For RHEL 9 and its rebuilds. See doc/install.md.
%bcond_without qrencode
%global selinuxtype targeted
%global selinux_module %{_datadir}/selinux/packages/%{selinuxtype}/pam_k8s_oidc.pp
# A line of sysusers.d. It is not a second source file, so that "rpmbuild -tb" needs only the tarball.
%global fetch_user u _pam-k8s-oidc - "pam_k8s_oidc helper"

Name: pam-k8s-oidc
Version: 0.3.0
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
Requires: (%{name}-selinux = %{version}-%{release} if selinux-policy-%{selinuxtype})
Requires(pre): /usr/bin/systemd-sysusers
%{?systemd_ordering}

%description module
With pam_k8s_oidc, pods, CI jobs and people log in to PAM services with a token
as the password. The module is off until it is named in a service's PAM stack.

%package selinux
Summary: SELinux policy for pam_k8s_oidc
BuildArch: noarch
Requires: selinux-policy-%{selinuxtype}
Requires(post): selinux-policy-%{selinuxtype}
%{?selinux_requires}

%description selinux
Lets login programs start the verifier, and confines it and its helper.

%prep
%setup -q

%build
%configure --with-pamdir=%{_libdir}/security --with-systemdunitdir=%{_unitdir} \
    --with-fetch-user=_pam-k8s-oidc --with%{!?with_qrencode:out}-qrencode
%make_build
make -C packaging/selinux -f %{_datadir}/selinux/devel/Makefile pam_k8s_oidc.pp

%install
%make_install
install -d %{buildroot}%{_localstatedir}/cache/pam-k8s-oidc %{buildroot}%{_localstatedir}/lib/pam-k8s-oidc
install -d %{buildroot}%{_sysconfdir}/pam-k8s-oidc-accounts
install -D -m 644 packaging/selinux/pam_k8s_oidc.pp %{buildroot}%{selinux_module}
install -d %{buildroot}%{_sysusersdir} %{buildroot}%{_presetdir}
echo '%{fetch_user}' >%{buildroot}%{_sysusersdir}/%{name}.conf
# Bans and renewal depend on the timer. It does nothing until there is a config.
echo 'enable pam-k8s-oidc-refresh.timer' >%{buildroot}%{_presetdir}/80-%{name}.preset

# The manual, without what works only in a source tree.
mkdir -p manual/doc
cp -p doc/*.md manual/doc
cp -pr examples manual
rm -r manual/examples/demo

%pre module
%sysusers_create_inline %{fetch_user}

%post module
%systemd_post pam-k8s-oidc-refresh.timer
# A preset alone would leave the timer stopped until the next boot.
if [ "$1" = 1 ] && systemctl --quiet is-enabled pam-k8s-oidc-refresh.timer; then
    systemctl start pam-k8s-oidc-refresh.timer || :
fi

%preun module
if [ "$1" = 0 ]; then
    pam-k8s-oidc disable --force || :
fi
%systemd_preun pam-k8s-oidc-refresh.timer pam-k8s-oidc-sessions.timer

%postun module
%systemd_postun_with_restart pam-k8s-oidc-refresh.timer

%pre selinux
%selinux_relabel_pre -s %{selinuxtype}

%post selinux
%selinux_modules_install -s %{selinuxtype} %{selinux_module}

%postun selinux
if [ "$1" = 0 ]; then
    %selinux_modules_uninstall -s %{selinuxtype} pam_k8s_oidc
fi

%posttrans selinux
%selinux_relabel_post -s %{selinuxtype}

%files
%license LICENSE
%{_bindir}/pam-k8s-oidc
%{_libexecdir}/pam-k8s-oidc-fetch
%{_datadir}/bash-completion/completions/pam-k8s-oidc
%{_mandir}/man1/*

%files module
%doc README.md CHANGELOG.md SECURITY.md manual/doc manual/examples
%{_libdir}/security/pam_k8s_oidc.so
%{_libdir}/libnss_k8s_oidc.so.2
%{_libexecdir}/pam-k8s-oidc-verify
%{_unitdir}/pam-k8s-oidc-*
%{_presetdir}/80-%{name}.preset
%{_sysusersdir}/%{name}.conf
%{_mandir}/man[58]/*
%dir %{_localstatedir}/cache/pam-k8s-oidc
%dir %{_localstatedir}/lib/pam-k8s-oidc

%files selinux
# The policy does not let the verifier make it.
%dir %{_sysconfdir}/pam-k8s-oidc-accounts
%{selinux_module}
%ghost %verify(not md5 size mode mtime) %{_localstatedir}/lib/selinux/%{selinuxtype}/active/modules/200/pam_k8s_oidc
