# The names that Heat's user_data calls at boot. They are a package of their own because heat-cfntools has the same
# files. packaging/build stages the rest and sets the variables.
name: os-collect-config-cfntools
arch: all
version: ${VERSION}
release: "1"
section: admin
priority: optional
maintainer: os-collect-config maintainers <maintainers@users.noreply.oscollectconfig.example>
homepage: https://github.com/oscollectconfig/os-collect-config
license: Apache-2.0
description: |-
  cfn-init, cfn-signal and cfn-hup for OpenStack Heat
  Links the names of heat-cfntools' programs to os-collect-config, which does
  their work over verified TLS and without Python.
provides: [heat-cfntools]
replaces: [heat-cfntools]
contents:
  - {src: os-collect-config, dst: /usr/bin/cfn-create-aws-symlinks, type: symlink}
  - {src: os-collect-config, dst: /usr/bin/cfn-get-metadata, type: symlink}
  - {src: os-collect-config, dst: /usr/bin/cfn-hup, type: symlink}
  - {src: os-collect-config, dst: /usr/bin/cfn-init, type: symlink}
  - {src: os-collect-config, dst: /usr/bin/cfn-signal, type: symlink}
  - {src: "${STAGE}/usr/share/doc/os-collect-config/copyright", dst: /usr/share/doc/os-collect-config-cfntools/copyright, packager: deb, expand: true}
  - {src: "${STAGE}/changelog.Debian.gz", dst: /usr/share/doc/os-collect-config-cfntools/changelog.Debian.gz, packager: deb, expand: true}
overrides:
  deb:
    depends: ["os-collect-config (>= ${VERSION})"]
    conflicts: [heat-cfntools]
  rpm:
    # The epoch keeps out RDO's package of the Python agent, which has our name.
    depends: ["os-collect-config >= 1:${VERSION}"]
rpm:
  buildhost: localhost
