"""A package format that archsplit does not ship: a zip file, with its name and version in the archive's comment."""

import json
import stat
import zipfile
from dataclasses import astuple

from splitter.base.choices import Role
from splitter.formats.protocol import Blueprint, PackageFormat
from splitter.package import Identity, Membership, Package
from splitter.store.layout import Layout
from splitter.tree import FIXED_TIME, FileTree, new_file


class ToyFormat(PackageFormat):
    name = default_output = "toy"
    layout = Layout(libraries="lib", programs="bin", data="share")
    loader_name = "loader"

    def recognises(self, path):
        return path.suffix == ".toy" and zipfile.is_zipfile(path)

    def read(self, path, session):
        tree = FileTree(str(path))
        with zipfile.ZipFile(path) as archive:
            label = json.loads(archive.comment)
            for info in archive.infolist():
                content = session.scratch.store([archive.read(info)], f"{path}({info.filename})")
                tree.add(new_file(info.filename, content, FIXED_TIME, stat.S_IMODE(info.external_attr >> 16)))
        membership = Membership(*label["membership"]) if label.get("membership") else None
        return _package(label["name"], label["version"], tree, membership)

    def plan(self, source, templates):
        return [list(_blueprints(outline.package, outline.families)) for outline in source]

    def file_name(self, identity, ambiguous):
        return f"{identity.name}-{identity.version}.toy"

    def write(self, parcels, session):
        for parcel in parcels:
            package = parcel.package
            membership = package.membership and astuple(package.membership)
            with zipfile.ZipFile(parcel.path, "w") as archive:
                label = {"name": package.name, "version": package.version, "membership": membership}
                archive.comment = json.dumps(label).encode()
                for member, content in package.tree.files():
                    info = zipfile.ZipInfo(member.path)
                    info.external_attr = member.mode << 16
                    archive.writestr(info, content.read())


def _blueprints(original, families):
    yield Blueprint(Role.COMMON, _package(original.name, original.version, FileTree(original.origin)))
    for family in families:
        membership = Membership(original.name, family.name, " ".join(gpu.name for gpu in family.gpus))
        package = _package(f"{original.name}.{family.name}", original.version, FileTree(original.origin), membership)
        yield Blueprint(Role.FAMILY, package, family)


def _package(name, version, tree, membership=None):
    return Package(ToyFormat.name, tree, Identity(name, version, "amd64", (name, version)), membership)
