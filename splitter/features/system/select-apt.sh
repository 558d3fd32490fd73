# ---- Building and installing with dpkg and apt ----

# Sets `libraries` to the metapackages of the installed split libraries: without its metapackage, a library would not
# gain the chosen families. apt marks what it is asked for as installed by hand, so `automatic` has those to unmark.
find_libraries() {
    dpkg-query -W -f '${db:Status-Status} ${Package} ${Architecture} ${Version} ${Pre-Depends}, ${Depends}\n' |
        tr ',|()' '    ' | awk -v native="$(dpkg --print-architecture)" '
            $1 == "installed" && index($0 " ", " " $2 "-all ") && index($0 " ", " " $2 "-gpu ") {
                print $2 "-all" ($3 == native || $3 == "all" ? "" : ":" $3), $2, $4
            }' >"$work/libraries"
    libraries=$(cut -d' ' -f1 "$work/libraries" | xargs) automatic=''
    if [ ! "$libraries" ]; then return; fi
    # A metapackage takes over from a family that was installed by hand. Selectors before 0.3.0 marked each.
    marked=''
    if dpkg-query -W -f '${db:Status-Status} ${Version}\n' "$NAME_PREFIX*" 2>/dev/null | grep -q '^installed 0\.[12]\.'; then
        marked=$libraries
    fi
    by_hand=$(apt-mark ${ROOT:+"-oDir=$ROOT"} showmanual 2>/dev/null | while read -r package; do
        has "$marked" "$package" || echo "$package"
    done | xargs -r dpkg-query -W -f '${X-Archsplit-Package} ' || :)
    automatic=$(awk -v by_hand=" $by_hand " '!index(by_hand, " " $2 " ") { print $1 }' "$work/libraries" | xargs)
}

# Writes preferences under which each library stays at its version, if the sources still have its families.
keep_versions() {
    # shellcheck disable=SC2086 # A list.
    apt-cache madison $libraries 2>/dev/null | awk 'NR == FNR { name[$1 $3] = $2; next }
        name[$1 $3] { printf "Package: %s:any %s-*:any\nPin: version %s\nPin-Priority: 991\n\n", name[$1 $3], name[$1 $3], $3 }
        ' "$work/libraries" - >"$work/preferences"
    content "$preferences" >>"$work/preferences"
}

# Sets `deb`.
# shellcheck disable=SC2034 # control_file uses them.
build_selector() {
    name=$(joined "${labels:-none}" - | sed "s/^/$NAME_PREFIX/" | cut -c "1-$LONGEST_NAME" | sed 's/-*$//')
    skipped=$(joined "$(skipped_tags)" ', ') forbidden=$(joined "$(forbidden_tags)" ', ')
    mkdir -p "$work/tree/DEBIAN" "$work/tree/${SELECTION_FILE%/*}"
    printf '%s\n' "$SELECTION_HEADER" "$labels" >"$work/tree/$SELECTION_FILE"
    control_file | sed -e 's/, $//' -e '/^[A-Za-z]*: $/d' >"$work/tree/DEBIAN/control"
    (cd "$work/tree" && find . -path ./DEBIAN -prune -o -type f -printf '%P\n' | sort | xargs md5sum >DEBIAN/md5sums)
    deb=$work/${name}_${VERSION}_all.deb
    dpkg-deb --root-owner-group -Zxz --build "$work/tree" "$deb" >/dev/null || fail 'dpkg-deb cannot build the selector'
    # apt reads the package as a user of its own.
    [ "$private" ] || chmod 755 "$work"
}

# apt may solve a conflict by removing anything. Only GPU code and the last selector may go.
require_harmless() {
    for package in $1; do
        case $package in "$NAME_PREFIX"*) continue ;; esac
        [ "$(dpkg-query -W -f '${X-Archsplit-Package}' "$package")" ] ||
            fail "apt would remove $package, so nothing was changed" "run 'apt update' and 'apt upgrade' first"
    done
}

show_plan() {
    # shellcheck disable=SC2086 # A list.
    if ! apt-get --simulate -o "Dir::Etc::Preferences=$work/preferences" install "$deb" $libraries >"$work/plan" 2>&1; then
        sed -n '/^The following packages have unmet/,$p; /^E: /p' "$work/plan" | uniq >&2
        fail 'apt cannot install the selector, so nothing was changed' \
            "apt's reasons are above; unless a package is held, 'apt update' and 'apt upgrade' may help"
    fi
    added=$(awk '$1 == "Inst" { print $2 }' "$work/plan" | xargs)
    removed=$(awk '$1 == "Remv" || $1 == "Purg" { print $2 }' "$work/plan" | xargs)
    require_harmless "$removed"
    say "Split libraries will get only the code for $choice, now and later." \
        ${added:+"  Install: $added"} ${removed:+"  Remove:  $removed"} \
        ${suites:+"  Add these suites of the repository to apt's sources:$suites"} \
        ${pinned:+"  Pin these suites as their sources are pinned:$pinned"}
}

install_selector() {
    get_consent
    # The marks go back even if apt fails or is interrupted.
    trap 'unmark; rm -rf "$work"' EXIT
    # shellcheck disable=SC2086 # A list.
    privileged apt-get --yes -o "Dir::Etc::Preferences=$work/preferences" install "$deb" $libraries ||
        fail 'apt could not install the selector'
    # apt takes a selector for the same GPUs as installed already, whatever files it has.
    if ! dpkg-query --control-show "$name" md5sums | cmp -s - "$work/tree/DEBIAN/md5sums"; then
        privileged apt-get --yes --reinstall install "$deb" || fail 'apt could not install the selector'
    fi
    if [ "$suites" ]; then privileged apt-get update || fail "the selector is installed, but 'apt update' failed"; fi
}

unmark() {
    # shellcheck disable=SC2086 # A list.
    [ ! "$automatic" ] || privileged apt-mark auto $automatic >/dev/null || :
}

select_with_apt() {
    command -v dpkg-deb >/dev/null || fail 'neither dpkg nor rpm manages this system' 'the selector is a package'
    suites='' pinned='' private='' lists='' preferences='' preferences_parts=''
    find_libraries
    if [ ! "$output" ]; then
        eval "$(apt-config shell preferences Dir::Etc::Preferences/f preferences_parts Dir::Etc::PreferencesParts/d \
            lists Dir::State::Lists/d)"
        add_suites
    fi
    build_selector
    if [ "$output" ]; then
        hand_over "$deb"
        say "  sudo apt install $(quoted "$file") $libraries" ${automatic:+"  sudo apt-mark auto $automatic"}
    else
        keep_versions
        show_plan
        install_selector
    fi
}

forget_with_apt() {
    name=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$NAME_PREFIX*" 2>/dev/null | sed -n 's/^installed //p')
    [ "$name" ] || { say "$NO_CHOICE" && return; }
    find_libraries
    say "$EVERY_GPU_AGAIN"
    get_consent
    trap 'unmark; rm -rf "$work"' EXIT
    # shellcheck disable=SC2086 # A list.
    privileged apt-get --yes install "$name-" $libraries || fail 'apt could not remove the selector'
}
