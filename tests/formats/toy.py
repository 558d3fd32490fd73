"""Two formats that archsplit does not ship: zip files with a label in the comment, and metadata below META/."""

import json
import stat
import zipfile
from dataclasses import astuple, replace

from splitter.base.choices import Role
from splitter.elf.machines import MACHINES
from splitter.formats.protocol import Archive, PackagePlan, Packaging
from splitter.package import Identity, Membership, Package
from splitter.store.layout import Layout
from splitter.tree import FIXED_TIME, FileTree, new_file


class ToyArchive(Archive):
    name = "box"

    def recognises(self, path):
        return path.suffix == f".{self.name}" and zipfile.is_zipfile(path)

    def read(self, path, session):
        tree, metadata = FileTree(str(path)), {}
        with zipfile.ZipFile(path) as archive:
            label = json.loads(archive.comment)
            for info in archive.infolist():
                content = session.scratch.store([archive.read(info)], f"{path}({info.filename})")
                name = info.filename.removeprefix("META/")
                member = new_file(name, content, FIXED_TIME, stat.S_IMODE(info.external_attr >> 16))
                tree.add(member) if name == info.filename else metadata.update({name: member})
        membership = Membership(*label["membership"]) if label.get("membership") else None
        return replace(self._package(label["name"], label["version"], tree, membership), metadata_files=metadata)

    def write(self, packages, session):
        for path, package in packages.items():
            membership = package.membership and astuple(package.membership)
            with zipfile.ZipFile(path, "w") as archive:
                label = {"name": package.name, "version": package.version, "membership": membership}
                archive.comment = json.dumps(label).encode()
                for member, content in package.tree.with_metadata("META", package.metadata_files).files():
                    info = zipfile.ZipInfo(member.path)
                    info.external_attr = member.mode << 16
                    archive.writestr(info, content.read())

    def _package(self, name, version, tree, membership=None):
        identity = Identity(name, version, "x86_64", (name, version), MACHINES["EM_X86_64"])
        return Package(self.name, tree, identity, membership)


class ToyFormat(ToyArchive, Packaging):
    name = default_output = "toy"
    layout = Layout(libraries="lib", programs="bin", data="share")
    loader_name = "loader"

    def plan(self, source, templates):
        return [list(self._plans(spec.package, spec.families)) for spec in source]

    def file_name(self, identity, ambiguous):
        return f"{identity.name}-{identity.version}.toy"

    def joined(self, tree, metadata_files, session):
        return tree.with_metadata("META", metadata_files)

    def _plans(self, original, families):
        yield PackagePlan(Role.COMMON, replace(original, tree=FileTree(original.origin)))
        for family in families:
            membership = Membership(original.name, family.name, " ".join(gpu.name for gpu in family.gpus))
            name, tree = f"{original.name}.{family.name}", FileTree(original.origin)
            yield PackagePlan(Role.FAMILY, self._package(name, original.version, tree, membership), family)
