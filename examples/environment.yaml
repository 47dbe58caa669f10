# agent.yaml is what `os-collect-config bootstrap` prints.
resource_registry:
  Heat::InstallConfigAgent: agent.yaml
