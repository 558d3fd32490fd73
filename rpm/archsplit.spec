# From a checkout:  git archive --prefix=archsplit-0.3.0/ -o ~/rpmbuild/SOURCES/archsplit-0.3.0.tar.gz HEAD

# The modules lie outside Python's own directories, and need no bytecode.
%global __brp_python_bytecompile %{nil}
%global modules capstone installer lz4 msgpack packaging pyelftools python-debian rich typer xxhash zstandard
%global needs %{lua: for name in macros.modules:gmatch("%S+") do print("python3dist(" .. name .. ") ") end}

Name:           archsplit
Version:        0.3.0
Release:        1%{?dist}
Summary:        Split ROCm and CUDA libraries into one package for each GPU family
License:        MIT
Source0:        %{name}-%{version}.tar.gz
BuildRequires:  gcc
BuildRequires:  python3 >= 3.11
BuildRequires:  %{needs}
Requires:       python3 >= 3.11
Requires:       %{needs}
Recommends:     gcc
Recommends:     python3dist(lief)
Recommends:     python3dist(zlib-ng)

%description
GPU libraries carry their kernels once for each architecture. archsplit makes
a common package of such a library, and one for each GPU family, so that a
machine installs only its own code.

%package -n libarchsplit1
Summary:        Loader for libraries whose GPU code is split by family

%description -n libarchsplit1
A library that archsplit has split gets its GPU code back through this one,
from the packages that are installed.

%package select
Summary:        Get only the GPU code that this machine's GPUs need
BuildArch:      noarch
Requires:       coreutils findutils gawk grep sed

%description select
This program finds the machine's GPUs. From then on dnf and zypper install
only their code, for every library that archsplit has split.

%package rpm-macros
Summary:        Macros that split a package's GPU libraries while it is built
BuildArch:      noarch
Requires:       %{name} = %{version}-%{release}
Requires:       rpm >= 4.19
# A spec's own tests may run the split library.
Requires:       libarchsplit1 = %{version}-%{release}

%description rpm-macros
With one macro in its spec, a GPU library gets a subpackage for each family.

%prep
%autosetup

%build
mkdir build
%{__cc} %{optflags} -std=gnu11 -shared -fPIC -fvisibility=hidden %{?build_ldflags} \
    -Wl,-soname,libarchsplit.so.1 -Wl,-z,defs -o build/libarchsplit.so.1 splitter/loader/*.c
python3 -B scripts/generate-manuals build/man
python3 -B scripts/generate-select > build/archsplit-select

%install
install -Dt %{buildroot}%{_libdir} build/libarchsplit.so.1
install -Dt %{buildroot}%{_bindir} debian/bin/archsplit build/archsplit-select
install -Dm644 -t %{buildroot}%{_mandir}/man1 build/man/*.1 splitter/features/system/archsplit-select.1
install -Dm644 -t %{buildroot}%{_rpmmacrodir} rpm/macros.archsplit
install -Dm644 -t %{buildroot}%{_fileattrsdir} rpm/archsplit.attr
mkdir -p %{buildroot}%{_datadir}/archsplit
cp -r splitter LICENSE debian-templates %{buildroot}%{_datadir}/archsplit

%check
python3 -B -m splitter --version

%post -n libarchsplit1 -p /sbin/ldconfig
%postun -n libarchsplit1 -p /sbin/ldconfig

%files
%license LICENSE
%doc README.md docs
%{_bindir}/archsplit
%{_datadir}/archsplit/
%{_mandir}/man1/archsplit*.1*
%exclude %{_mandir}/man1/archsplit-select.1*

%files -n libarchsplit1
%license LICENSE
%{_libdir}/libarchsplit.so.1

%files select
%license LICENSE
%{_bindir}/archsplit-select
%{_mandir}/man1/archsplit-select.1*

%files rpm-macros
%{_rpmmacrodir}/macros.archsplit
%{_fileattrsdir}/archsplit.attr

%changelog
* Fri Jan 01 2027 archsplit <archsplit@archsplit.invalid> - 0.3.0-1
- First release as RPM packages.
