"""archsplit.toml, and the settings that it and the flags give. docs/config.md is the reference."""
