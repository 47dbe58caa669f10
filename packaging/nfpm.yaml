# packaging/build stages the files and sets the variables.
name: os-collect-config
arch: ${ARCH}
version: ${VERSION}
release: "1"
section: admin
priority: optional
maintainer: os-collect-config maintainers <maintainers@users.noreply.oscollectconfig.example>
homepage: https://github.com/oscollectconfig/os-collect-config
license: Apache-2.0
description: |-
  guest agent for OpenStack Heat
  Polls Heat for a server's metadata over verified TLS, runs the stack's
  software deployments and signals their results. It finds a private CA in
  user_data, and replaces the Python agent of the same name.
contents:
  - {src: "${STAGE}/usr/bin/os-collect-config", dst: /usr/bin/os-collect-config, expand: true}
  # postinstall makes the config from this copy, once. Unless the rpm claims that file, an upgrade deletes the old one.
  - {src: packaging/os-collect-config.conf, dst: /usr/share/os-collect-config/os-collect-config.conf, file_info: {mode: 0644}}
  - {dst: /usr/share/os-collect-config, type: dir}
  - {dst: /etc/os-collect-config.conf, type: ghost, packager: rpm}
  # RDO's package has this folder, and scripts count on it.
  - {dst: /var/lib/os-collect-config/local-data, type: dir, packager: rpm}
  - {dst: /etc/os-collect-config.conf.d, type: dir}
  - {dst: /etc/os-collect-config/certs, type: dir}
  - {dst: /usr/libexec/os-collect-config, type: dir}
  - {src: ../../bin/os-collect-config, dst: /usr/libexec/os-collect-config/heat-config-notify, type: symlink}
  - {src: ../../bin/os-collect-config, dst: /usr/libexec/os-collect-config/os-apply-config, type: symlink}
  - {src: ../../bin/os-collect-config, dst: /usr/libexec/os-collect-config/os-refresh-config, type: symlink}
  - {src: packaging/os-collect-config.service, dst: /usr/lib/systemd/system/os-collect-config.service, packager: rpm, file_info: {mode: 0644}}
  # A first boot applies the presets, and those of Fedora and RHEL disable every unit that has none.
  - {src: packaging/os-collect-config.preset, dst: /usr/lib/systemd/system-preset/80-os-collect-config.preset, packager: rpm, file_info: {mode: 0644}}
  - {src: packaging/os-collect-config.service, dst: /lib/systemd/system/os-collect-config.service, packager: deb, file_info: {mode: 0644}}
  - {src: "${STAGE}/usr/share/doc/os-collect-config", dst: /usr/share/doc/os-collect-config, type: tree, expand: true}
  - {src: "${STAGE}/usr/share/man/man8/*", dst: /usr/share/man/man8/, expand: true}
  - {src: "${STAGE}/usr/share/bash-completion/completions/*", dst: /usr/share/bash-completion/completions/, expand: true}
  - {src: "${STAGE}/usr/share/fish/vendor_completions.d/*", dst: /usr/share/fish/vendor_completions.d/, expand: true}
  - {src: "${STAGE}/usr/share/zsh/site-functions/*", dst: /usr/share/zsh/site-functions/, packager: rpm, expand: true}
  - {src: "${STAGE}/usr/share/zsh/site-functions/*", dst: /usr/share/zsh/vendor-completions/, packager: deb, expand: true}
  - {src: "${STAGE}/changelog.Debian.gz", dst: /usr/share/doc/os-collect-config/changelog.Debian.gz, packager: deb, expand: true}
  - {src: packaging/lintian-overrides, dst: /usr/share/lintian/overrides/os-collect-config, packager: deb, file_info: {mode: 0644}}
scripts:
  preinstall: packaging/scripts/preinstall
  postinstall: packaging/scripts/postinstall
  preremove: packaging/scripts/preremove
overrides:
  rpm:
    # The scripts need all four, and systemd must come first for the unit to be enabled.
    depends: [/bin/sh, coreutils, grep, systemd]
    recommends: [ca-certificates]
  deb:
    recommends: [ca-certificates]
    provides: [python3-os-collect-config]
    conflicts: [python3-os-collect-config]
    replaces: [python3-os-collect-config]
    scripts:
      preinstall: packaging/scripts/preinstall
      postinstall: packaging/scripts/postinstall
      preremove: packaging/scripts/preremove
      postremove: packaging/scripts/postremove
rpm:
  buildhost: localhost
