heat_template_version: 2018-08-31
description: A server from a stock image, and one script deployment. It needs environment.yaml.

parameters:
  image: {type: string}
  flavor: {type: string}
  network: {type: string}

resources:
  boot_config:
    type: Heat::InstallConfigAgent

  server:
    type: OS::Nova::Server
    properties:
      image: {get_param: image}
      flavor: {get_param: flavor}
      networks: [{network: {get_param: network}}]
      user_data_format: SOFTWARE_CONFIG
      software_config_transport: POLL_SERVER_HEAT  # Heat 24's default policy refuses POLL_SERVER_CFN
      user_data: {get_attr: [boot_config, config]}
      user_data_update_policy: IGNORE  # a new agent.yaml must not replace the server

  upgrade:  # brings the running server to the binary and the CAs in agent.yaml
    type: OS::Heat::SoftwareDeployment
    properties:
      server: {get_resource: server}
      config: {get_attr: [boot_config, upgrade]}
      signal_transport: HEAT_SIGNAL

  config:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      inputs: [{name: who}]
      outputs: [{name: greeting}]
      config: |
        #!/bin/sh
        printf 'hello, %s' "$who" > "$heat_outputs_path.greeting"

  deployment:
    type: OS::Heat::SoftwareDeployment
    properties:
      server: {get_resource: server}
      config: {get_resource: config}
      input_values: {who: world}
      signal_transport: HEAT_SIGNAL

outputs:
  greeting: {value: {get_attr: [deployment, greeting]}}
