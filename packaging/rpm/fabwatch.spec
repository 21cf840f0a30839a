# packaging/build stages the files, and defines `staged` and the macros named fabwatch_*.

# The files are finished, and the same as those of the .deb.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
# vipl.pc is of use only to those who have pkg-config already.
%global __requires_exclude ^/usr/bin/pkg-config$
# Every release of RHEL 8 reads xz.
%global _binary_payload w6.xzdio
%global _buildhost localhost
%global use_source_date_epoch_as_buildtime 1
%global clamp_mtime_to_source_date_epoch 1

Name: fabwatch
Version: %{fabwatch_version}
Release: %{fabwatch_release}
Summary: Finds faults in InfiniBand and Omni-Path fabrics
License: MIT OR Apache-2.0
Group: System/Monitoring
Requires(pre): shadow-utils

%description
%include %{_sourcedir}/description.txt

%install
cp -a '%{staged}/.' '%{buildroot}'

# The group must exist before the files are unpacked, which is too early for sysusers.d.
%pre
getent group fabwatch >/dev/null || groupadd --system fabwatch
getent passwd fabwatch >/dev/null || useradd --system --gid fabwatch --no-create-home \
    --home-dir /var/lib/fabwatch --shell /sbin/nologin --comment 'Fabric monitor' fabwatch

# Whether a host sweeps its fabric is for the administrator to decide, so nothing is enabled.
%post
/sbin/ldconfig
if [ -S /run/udev/control ]; then
    { udevadm control --reload && udevadm trigger --subsystem-match=infiniband_mad; } || true
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
fi

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
    systemctl disable --now fabwatch.service || true
fi

%postun
/sbin/ldconfig
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
    [ "$1" = 0 ] || systemctl try-restart fabwatch.service || true
fi

%files
%dir /etc/fabwatch
%config(noreplace) %attr(0640, root, fabwatch) /etc/fabwatch/fabwatch.toml
/usr/bin/fabwatch
/usr/include/vipl.h
/usr/lib/systemd/system/fabwatch*
/usr/lib/sysusers.d/fabwatch.conf
/usr/lib/udev/rules.d/90-fabwatch.rules
/usr/lib64/libvipl.*
/usr/lib64/pkgconfig/vipl.pc
/usr/libexec/fabwatch
/usr/share/bash-completion
/usr/share/fabwatch
/usr/share/fish
/usr/share/man/man1/*
/usr/share/zsh
%dir /usr/share/doc/fabwatch
%doc /usr/share/doc/fabwatch/README.md
%doc /usr/share/doc/fabwatch/docs
%doc /usr/share/doc/fabwatch/packaging
%license /usr/share/doc/fabwatch/LICENSE-*
%license /usr/share/doc/fabwatch/third-party-licences*

%changelog
* %{fabwatch_date} %{packager} - %{version}-%{release}
- Build of fabwatch %{version}.
