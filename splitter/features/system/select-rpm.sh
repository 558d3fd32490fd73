# ---- Building and installing with rpm, and dnf or zypper ----

# It has one name whatever the choice, so that each new selector is an upgrade of the last.
RPM_SELECTOR=archsplit-selection

# A Debian system may have rpm too, in order to build packages for others.
is_rpm_system() {
    if dpkg-query -W -f '${db:Status-Status}\n' libarchsplit1 2>/dev/null | grep -qx installed; then return 1; fi
    for directory in usr/lib/sysimage/rpm usr/share/rpm var/lib/rpm; do
        for database in rpmdb.sqlite Packages.db Packages; do
            if [ -s "$ROOT/$directory/$database" ] && query -a --qf '%{ARCH}\n' | grep -qv none; then return; fi
        done
    done
    return 1
}

query() { rpm ${ROOT:+--root "$ROOT"} --query "$@" 2>/dev/null; }

# Reads lines of a tag, a type and values, with tabs between them, and writes a header of one region with the tag $1.
rpm_header() {
    # shellcheck disable=SC2059 # awk spells each byte for printf.
    printf "$(awk -F '\t' -v region="$1" '
        function word(n) {
            return sprintf("\\%03o\\%03o\\%03o\\%03o", int(n / 16777216), int(n / 65536) % 256, int(n / 256) % 256, n % 256)
        }
        {
            width = $2 == 4 ? 4 : $2 == 3 ? 2 : 1
            for (; size % width; size++) store = store "\\000"
            rows = rows word($1) word($2) word(size) word(NF - 2)
            for (i = 3; i <= NF; i++) {
                store = store (width > 1 ? substr(word($i), 17 - 4 * width) : $i "\\000")
                size += width > 1 ? width : length($i) + 1
            }
        }
        END {
            own = word(region) word(7)
            printf "%s", "\\216\\255\\350\\001" word(0) word(NR + 1) word(size + 16) own word(size) word(16) rows store \
                own word(4294967296 - 16 * (NR + 1)) word(16)
        }')"
}

row() { (IFS=$(printf '\t') && printf '%s\n' "$*"); }
repeated() { for _ in $2; do printf '\t%s' "$1"; done; }
sha256() { sha256sum <"$1" | cut -d' ' -f1; }
size_of() { wc -c <"$1"; }
pad() { head -c $((($2 - $(size_of "$1") % $2) % $2)) /dev/zero >"$work/zeros" && cat "$work/zeros" >>"$1"; }

# Appends to the payload an entry with that inode, mode, path and the content of that file.
add_to_payload() {
    printf '070701%08x%08x%016x%08x%08x%08x%032x%08x%08x%s\0' "$1" "$2" 0 1 0 "$(size_of "$4")" 0 $((${#3} + 1)) 0 "$3" \
        >>"$work/payload"
    pad "$work/payload" 4
    cat "$4" >>"$work/payload"
    pad "$work/payload" 4
}

# Sets `package` to a selector that provides $1. A user's machine has no rpmbuild, so it is written by hand.
build_rpm_selector() {
    release=$(($(query --qf '%{RELEASE}' "$RPM_SELECTOR" | grep -Ex '[0-9]+' || echo 0) + 1))
    tags=$1
    printf '%s\n' "$SELECTION_HEADER" "$labels" >"$work/selection"
    add_to_payload 1 $((0040755)) "./${SELECTION_FILE%/*}" /dev/null
    add_to_payload 2 $((0100644)) "./$SELECTION_FILE" "$work/selection"
    add_to_payload 0 0 'TRAILER!!!' /dev/null
    # shellcheck disable=SC2086 # A list.
    {
        row 100 8 C
        row 1000 6 "$RPM_SELECTOR"
        row 1001 6 1
        row 1002 6 "$release"
        row 1004 9 "Local choice of GPU code: $choice"
        row 1005 9 "It was made for one machine, and is not for publishing. To undo it, run archsplit-select --all."
        row 1006 4 0
        row 1009 4 "$(size_of "$work/selection")"
        row 1014 6 MIT
        row 1016 9 Unspecified
        row 1021 6 linux
        row 1022 6 noarch
        row 1028 4 0 "$(size_of "$work/selection")"
        row 1030 3 $((0040755)) $((0100644))
        row 1033 3 0 0
        row 1034 4 0 0
        row 1035 8 '' "$(sha256 "$work/selection")"
        row 1036 8 '' ''
        row 1037 4 0 0
        row 1039 8 root root
        row 1040 8 root root
        row 1044 6 "$RPM_SELECTOR-1-$release.src.rpm"
        row 1045 4 4294967295 4294967295
        row 1047 8 "$RPM_SELECTOR" $tags
        row 1095 4 1 1
        row 1096 4 1 2
        row 1097 8 '' ''
        row 1112 4 "8$(repeated 0 "$tags")"
        row 1113 8 "1-$release$(repeated '' "$tags")"
        row 1116 4 0 1
        row 1117 8 "$(basename "${SELECTION_FILE%/*}")" "${SELECTION_FILE##*/}"
        row 1118 8 "/${SELECTION_FILE%/*/*}/" "/${SELECTION_FILE%/*}/"
        row 1124 6 cpio
        row 5011 4 8
        row 5092 8 "$(sha256 "$work/payload")"
        row 5093 4 8
    } | rpm_header 63 >"$work/header"
    package=$work/$RPM_SELECTOR-1-$release.noarch.rpm
    {
        printf '\355\253\356\333\003\0\0\0\0\0' && head -c 66 /dev/zero && printf '\0\001\0\005' && head -c 16 /dev/zero
        row 273 6 "$(sha256 "$work/header")" | rpm_header 62
    } >"$package"
    pad "$package" 8
    cat "$work/header" "$work/payload" >>"$package"
}

# Sets `libraries` to their metapackages, `added` to the families that the choice lacks, and `removed` to the families
# and metapackages that it does not need. A library has a rich dependency "(FAMILY = VERSION if CONDITION)" for each.
plan_rpm() {
    query -a --qf '[N %{=NAME}.%{=ARCH} %{=EVR} %{PROVIDENAME}\n][R %{=ARCH} %{REQUIRENAME}\n]' | grep archsplit- |
        awk -v kept=" $kept " '
            function holds(condition, choices, terms, i, j, all) {
                gsub(/[()]|archsplit-gpu-/, "", condition)
                for (i = split(condition, choices, " or "); i; i--) {
                    all = 1
                    for (j = split(choices[i], terms, " and "); j; j--) all = all && index(kept, " " terms[j] " ")
                    if (all) return 1
                }
            }
            $1 == "N" && $4 ~ /^archsplit-part-of\(/ { installed[$2] = $3 }
            $1 == "R" { name = substr($3, 2); sub(/\(.*/, "", name) }
            $1 == "R" && $7 == "archsplit-chosen)" { print "libraries", name "-" $5 "." $2 "\nsplit", name }
            $1 == "R" && $6 == "if" && holds(substr($0, index($0, " if ") + 4)) { wanted[name "." $2] = $5 }
            END {
                for (name in wanted) if (installed[name] != wanted[name]) print "added", name
                for (name in installed) if (!(name in wanted)) print "removed", name
            }' | sort -u >"$work/plan"
    libraries=$(planned libraries) added=$(planned added) removed=$(planned removed)
}

planned() { sed -n "s/^$1 //p" "$work/plan" | xargs; }

# Sets `manager`, `install` to the command that installs packages, a local and unsigned one among them, and a hint.
find_manager() {
    for manager in zypper dnf yum ''; do
        if [ ! "$manager" ] || [ -x "$ROOT/usr/bin/$manager" ]; then break; fi
    done
    case $manager in
    zypper) install='zypper --non-interactive install --allow-unsigned-rpm' ;;
    dnf | yum) install="$manager --assumeyes install" ;;
    *) fail 'neither dnf nor zypper is installed' 'install dnf, since microdnf cannot install a local package' ;;
    esac
    unpublished="if a family is no longer published, run '$manager update' first"
}

select_with_rpm() {
    find_manager
    build_rpm_selector "archsplit-chosen $(for tag in $kept; do echo "archsplit-gpu-$tag"; done | sort -u | xargs)"
    plan_rpm
    if [ "$output" ]; then
        hand_over "$package"
        say "  sudo $install $(quoted "$file")" ${removed:+"  sudo rpm --erase $removed"}
        return
    fi
    say "Split libraries will get only the code for $choice, now and later." \
        ${added:+"  Install: $added"} ${removed:+"  Remove:  $removed"}
    get_consent
    # If a family is no longer published, dnf would take another version of the library without asking.
    held=$(planned split | sed 's/$/ /; s/-all /,/g; s/[, ]*$//')
    [ "$manager" != zypper ] || held=''
    # A system that demands signatures of local packages has been set up so on purpose, and is obeyed.
    unsigned="if the selector must be signed, write it with --output DIR and run rpmsign on it"
    # shellcheck disable=SC2086 # Words.
    privileged $install ${held:+"--exclude=$held"} "$package" || fail "$manager could not install the selector" \
        "$unpublished; $unsigned"
    plan_rpm
    [ ! "$added" ] || fail "$manager did not install $added, so nothing was removed" "run '$manager install $added'"
    # One by one, because another package may need one of them. Metapackages go first, for they need the families.
    for package in $(echo "$removed" | tr ' ' '\n' | awk '{ print !/-all\.[^.]*$/, $0 }' | sort | cut -d' ' -f2); do
        privileged rpm --erase "$package" || say "$package stays."
    done
}

# Removing the selector alone would make dnf remove every split library, and all that needs one.
forget_with_rpm() {
    query --quiet "$RPM_SELECTOR" || { say "$NO_CHOICE" && return; }
    find_manager
    plan_rpm
    say "$EVERY_GPU_AGAIN" ${libraries:+"  Install: $libraries, with every family"}
    get_consent
    [ ! "$libraries" ] || install_metapackages || fail "$manager could not install every family" "$unpublished"
    privileged rpm --erase "$RPM_SELECTOR" || fail 'rpm could not remove the selector'
}

# They must count as dependencies, or they would outlive their libraries.
# shellcheck disable=SC2086 # Lists.
install_metapackages() {
    if [ "$manager" = zypper ]; then
        # It cannot mark a package, but takes them as dependencies if the selector no longer provides anything.
        labels='' choice=forgotten
        build_rpm_selector ''
        privileged $install "$package"
    else
        if "$manager" --version | grep -q dnf5; then mark=dependency; else mark=remove; fi
        privileged $install $libraries && privileged "$manager" --assumeyes mark "$mark" $libraries
    fi
}
