# ---- The suites of archsplit's repositories ----

SUITES_FILE=etc/apt/sources.list.d/archsplit-suites
PINS=archsplit-suites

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

# Of lines such as "500 ,o=Debian,n=trixie,", prints the first word of those that have all the names of the pin $1.
with_names() {
    PIN=$1 awk '{ for (n = split(ENVIRON["PIN"], wanted, ","); n && index($0, "," wanted[n] ","); n--) continue }
        !n { print $1 }'
}

# Such a line for each source of this machine that archsplit did not make. Its priority is unknown if it is empty.
own_sources() {
    find "$lists" -maxdepth 1 -name '*Release' -exec awk -v field="$SUITES_FIELD:" '
        function finish() { if (names && !ours) print "- ," names; names = ours = "" }
        FNR == 1 { finish() }
        $1 == field { ours = 1 }
        /^(Origin|Label|Suite|Codename): / {
            names = names substr("olan", index("OLSC", substr($1, 1, 1)), 1) "=" substr($0, length($1) + 2) ","
        }
        END { finish() }' {} +
    apt-cache policy | awk '$1 ~ /^-?[0-9]+$/ { priority = $1 }
        $1 == "release" { print priority, "," substr($0, index($0, "release ") + 8) "," }' | grep -vF ",c=$COMPONENT," || :
}

# The priorities that pins give by a source's host or component. Those are all that a suite does not share with it.
private_priorities() {
    find -L "$preferences" "$preferences_parts" -maxdepth 1 -type f ! -name "*-$PINS" -exec sed -s '$G' {} + |
        tr '[:upper:]' '[:lower:]' | awk -v RS= '/pin: *(origin|release.*[ ,]c=)/ && match($0, /pin-priority: *-?[0-9]+/) {
            print substr($0, RSTART + 13, RLENGTH - 13) + 0 }'
}

# Gives the suite $1, whose source matches $2, that source's priority. Its component keeps the pin off the source.
add_pin() {
    priority=$(with_names "$2" <"$work/sources" | grep -xFf "$work/priorities" | sort -n | tail -n 1)
    if [ ! "$priority" ]; then return; fi
    # apt takes the first pin that matches. The top has no component, like a flat source, whose own pins must come first.
    if [ "$1" = ./ ]; then component='/^$/' order=zz; else component=$COMPONENT order=00; fi
    mkdir -p "$work/tree/etc/apt/preferences.d"
    printf 'Package: *\nPin: release %s,c=%s\nPin-Priority: %s\n\n' "$2" "$component" "$priority" \
        >>"$work/tree/etc/apt/preferences.d/$order-$PINS"
    pinned="$pinned $1"
}

# Puts into the selector what gives each suite its source's priority here. Sets `suites`, `pinned` and `private`.
add_suites() {
    if ! apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE) $(SOURCESENTRY)' >"$work/targets"; then
        fail 'apt cannot read its sources' "if it names /$SUITES_FILE, delete that file and run this again"
    fi
    { grep -vF "${SUITES_FILE##*/}." "$work/targets" || :; } | cut -d' ' -f1,2 >"$work/present"
    private_priorities >"$work/priorities" 2>/dev/null
    own_sources >"$work/sources" 2>/dev/null
    offered_suites | sort -u >"$work/offered"
    while IFS=$(printf '\t') read -r entry uri suite pin; do
        # Nobody gets a suite whose originals they would not get. One that mirrors a source without a name may be anyone's.
        case $pin in "o=$ORIGIN,"*) ;; *) [ "${pin:+$(with_names "$pin" <"$work/sources")}" ] || continue ;; esac
        if [ "$suite" != ./ ] && ! grep -qxF "$uri $suite" "$work/present"; then
            add_entry "$entry" "$suite"
            echo "$uri $suite" >>"$work/present"
            suites="$suites $suite"
        fi
        add_pin "$suite" "$pin"
    done <"$work/offered"
}
