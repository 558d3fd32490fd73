"""What the setup hook in nix/ runs: splitting the outputs of a derivation as it is built."""
