# ---- The suites of archsplit's repositories ----

SUITES_FILE=etc/apt/sources.list.d/archsplit-suites
# apt takes the first pin that matches, so this comes after the user's own.
PINS_FILE=etc/apt/preferences.d/zz-archsplit-suites

# A line for each suite that the top of a repository names: the top's place in the sources, its URI, the suite, its pin.
offered_suites() {
    apt-get indextargets --format '$(FILENAME) $(REPO_URI) $(SOURCESENTRY)' 'Created-By: Packages' 2>/dev/null |
        while read -r list uri entry; do
            { cat "${list%_Packages*}_InRelease" || cat "${list%_Packages*}_Release" || :; } 2>/dev/null |
                ENTRY=$entry URI=$uri awk -v OFS='\t' -v field="$SUITES_FIELD:" '
                    /^[^ ]/ { listed = $0 == field; next }
                    listed && /^ [A-Za-z0-9_.+-]+\/[A-Za-z0-9_.+-]*( [A-Za-z0-9 _.+~:=,-]*)?$/ {
                        print ENVIRON["ENTRY"], ENVIRON["URI"], $1, substr($0, length($1) + 3)
                    }'
        done
}

# Repeats the entry FILE:NUMBER for another suite, with its key and its other options.
add_entry() {
    file=${1%:*}
    copy=$work/tree/$SUITES_FILE.${file##*.}
    mkdir -p "${copy%/*}"
    if [ "${file##*.}" = sources ]; then
        sed '/^#/d; s/\r$//' "$file" | awk -v RS= -v n="${1##*:}" 'NR == n' |
            sed "/^components:/Id; s|^suites:.*|Suites: $2\nComponents: $COMPONENT|I; \$G"
    else
        sed -nE "${1##*:}{s/#.*//; s|\S+\s*\$|$2 $COMPONENT|p}" "$file"
    fi >>"$copy"
    # An entry may hold a password.
    if [ ! "$(find -L "$file" -perm -004)" ]; then chmod 600 "$copy" && private=yes; fi
}

# A suite has its source's names, but not its host. So a pin by host is repeated by those names.
add_pin() {
    priority=$(apt-cache policy | PIN=$1 awk -v by_host=" $by_host " '
        $1 ~ /^-?[0-9]+$/ { priority = $1 }
        $1 == "release" && index(by_host, " " priority " ") {
            names = "," substr($0, index($0, "release ") + 8) ","
            for (n = split(ENVIRON["PIN"], wanted, ","); n && index(names, "," wanted[n] ","); n--) continue
            if (!n && !done++) print priority
        }')
    if [ ! "$priority" ]; then return; fi
    mkdir -p "$work/tree/${PINS_FILE%/*}"
    printf 'Package: *\nPin: release %s\nPin-Priority: %s\n\n' "$1" "$priority" >>"$work/tree/$PINS_FILE"
}

# Puts into the selector what gives each suite its source's priority on this machine. Sets `suites` and `private`.
add_suites() {
    by_host=$(find -L "$preferences" "$preferences_parts" -maxdepth 1 -type f -exec sed -s '$G' {} + 2>/dev/null |
        awk -v RS= 'tolower($0) ~ /pin: *origin/ && match(tolower($0), /pin-priority: *-?[0-9]+/) {
            print substr($0, RSTART + 13, RLENGTH - 13) + 0 }' | xargs)
    apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE) $(SOURCESENTRY)' 2>/dev/null |
        { grep -vF "${SUITES_FILE##*/}." || :; } | cut -d' ' -f1,2 >"$work/present"
    offered_suites | sort -u >"$work/offered"
    while IFS=$(printf '\t') read -r entry uri suite pin; do
        if [ "$suite" != ./ ] && ! grep -qxF "$uri $suite" "$work/present"; then
            add_entry "$entry" "$suite"
            echo "$uri $suite" >>"$work/present"
            suites="$suites $suite"
        fi
        if [ "$by_host" ] && [ "$pin" ]; then add_pin "$pin"; fi
    done <"$work/offered"
}
