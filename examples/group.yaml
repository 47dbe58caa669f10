heat_template_version: 2018-08-31
description: One script on a group of servers, which poll every five seconds. It needs environment.yaml.

parameters:
  image: {type: string}
  flavor: {type: string}
  network: {type: string}

resources:
  boot_config:
    type: Heat::InstallConfigAgent

  servers:
    type: OS::Heat::ResourceGroup
    properties:
      count: 2
      resource_def:
        type: OS::Nova::Server
        metadata:
          os-collect-config: {polling_interval: 5}
        properties:
          image: {get_param: image}
          flavor: {get_param: flavor}
          networks: [{network: {get_param: network}}]
          user_data_format: SOFTWARE_CONFIG
          software_config_transport: POLL_SERVER_HEAT  # Heat 24's default policy refuses POLL_SERVER_CFN
          user_data: {get_attr: [boot_config, config]}
          user_data_update_policy: IGNORE  # a new agent.yaml must not replace the servers

  upgrade:  # brings the running servers to the binary and the CAs in agent.yaml
    type: OS::Heat::SoftwareDeploymentGroup
    properties:
      servers: {get_attr: [servers, refs_map]}
      config: {get_attr: [boot_config, upgrade]}
      signal_transport: HEAT_SIGNAL

  config:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      config: |
        #!/bin/sh
        uname -n

  everywhere:
    type: OS::Heat::SoftwareDeploymentGroup
    properties:
      servers: {get_attr: [servers, refs_map]}
      config: {get_resource: config}
      signal_transport: HEAT_SIGNAL

outputs:
  names: {value: {get_attr: [everywhere, deploy_stdouts]}}
