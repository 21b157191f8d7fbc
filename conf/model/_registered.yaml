# Selected for a registered network that has no YAML file.
_target_: pointmend.networks.create_network
name: ???
