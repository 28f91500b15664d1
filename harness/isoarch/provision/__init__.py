"""Provisioning: sysroots, toolchains and packages for a target, kept in the cache."""
