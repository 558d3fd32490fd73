"""The files of a pack directory: packs, the record and the table of packages."""
