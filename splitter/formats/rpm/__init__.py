"""RPM packages, rpmbuild, and rpm's database."""
