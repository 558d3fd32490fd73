# shellcheck shell=sh
# Builds and installs a selector, with nothing that a minimal Debian lacks. `archsplit select` runs it too.
# machine.py and selection.py in archsplit's source, which `detect` uses, say why each rule is as it is.
#
# A list is words between spaces, a table is a list of KEY=VALUE, and a GPU is written as in a package's name.
set -efu
export LC_ALL=C

# The generated part goes here.

KNOWN=$(echo "$SERIES" | tr , ' ')
# `archsplit select --root` sets it and DPKG_ADMINDIR, to choose for another system than this one.
ROOT=${ARCHSPLIT_ROOT:-}
SYSFS=${ARCHSPLIT_SYSFS:-$ROOT/sys}
PROCFS=${ARCHSPLIT_PROCFS:-$ROOT/proc}

usage() {
    cat <<END
Usage: archsplit-select [GPU...] [--none] [--yes] [--output DIR]

Makes apt install and keep only the code for this machine's GPUs, for every
library that archsplit has split.

  GPU               choose this one instead: gfx1100, sm_86, 8.6, H100 or gfx10
  --none            no GPU code at all, for build chroots and images
  -y, --yes         do not ask
  -o, --output DIR  write the selector package there, and install nothing
END
}

# Whatever was typed or read must not steer the terminal.
say() { printf '%s\n' "$@" | tr -c '[:print:]\n' '?'; }

fail() {
    say "archsplit-select: error: $1" ${2:+"archsplit-select: hint: $2"} >&2
    exit 2
}

has() { case " $1 " in *" $2 "*) ;; *) return 1 ;; esac; }
matches() { printf '%s\n' "$1" | grep -Eqx -- "$2"; }
words() { printf '%s\n' "$1" | tr -s ',;[:space:]' ' '; }
joined() { printf '%s\n' "$1" | awk -v OFS="$2" '{ $1 = $1; print }'; }
major() { echo "${1%??}"; }
quoted() { printf '%s\n' "$1" | sed 's/[^A-Za-z0-9_./+,:=@-]/\\&/g'; }
spelled() { printf '%s\n' "$1" | sed 's/\bsm/sm_/g'; }

look_up() {
    for row in $1; do
        if [ "${row%%=*}" = "$2" ]; then words "${row#*=}"; fi
    done
}

# The entries of a directory, with node 10 after node 9.
children() {
    find "$1/" -mindepth 1 -maxdepth 1 -printf '%f\n' 2>/dev/null | awk '{ print length, $0 }' | sort -n | cut -d' ' -f2
}

content() { tr '\0' '\n' 2>/dev/null <"$1" || :; }

# ---- Finding the GPUs ----

# `found` has a word for each GPU, or `amd` or `nvidia` for one that cannot be identified. `topology` has one for each
# GPU in the order of ROCm's numbers, and `slots` the PCI addresses of those that need no more looking at.
found='' topology='' slots='' smi_answered=''

amd_gpu() {
    if [ "$1" -ge 6 ] && [ "$1" -lt 60 ] && [ "$2" -lt 10 ] && [ "$3" -lt 16 ]; then printf 'gfx%d%x%x' "$@"; fi
}

property() { content "$1" | awk -v key="$2" '$1 == key && $2 ~ /^[0-9]+\r?$/ { n = $2 } END { printf "%.0f", n }'; }

posing_as() {
    setting=$(printenv "HSA_OVERRIDE_GFX_VERSION_$1" || printenv HSA_OVERRIDE_GFX_VERSION || :)
    if matches "$setting" '\s*[0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,3}\s*'; then
        echo "$setting" | awk -F. '{ print $1 + 0, $2 + 0, $3 + 0 }' | { read -r a b c && amd_gpu "$a" "$b" "$c"; }
    fi
}

find_in_topology() {
    for node in $(children "$SYSFS/class/kfd/kfd/topology/nodes"); do
        file=$SYSFS/class/kfd/kfd/topology/nodes/$node/properties
        version=$(property "$file" gfx_target_version) location=$(property "$file" location_id)
        if [ "$version" = 0 ] && [ "$(property "$file" simd_count)" = 0 ]; then continue; fi
        slots="$slots $(printf '%04x:%02x:%02x' "$(property "$file" domain)" $((location >> 8)) $((location >> 3 & 31)))"
        hardware=$(amd_gpu $((version / 10000)) $((version / 100 % 100)) $((version % 100)))
        gpu=$(posing_as "$node")
        gpu=${gpu:-${hardware:-amd}}
        found="$found $gpu $hardware" topology="$topology $gpu"
    done
}

find_by_nvidia_smi() {
    answer=$(timeout 30 nvidia-smi --query-gpu=pci.bus_id,compute_cap,name --format=csv,noheader 2>/dev/null) || return 0
    for row in $(echo "$answer" | sed -nE 's/^[^,]*(.{10})\..,\s*([0-9]{1,2})\.([0-9]),.*/\L\1=sm\2\3/p'); do
        slots="$slots ${row%=*}" found="$found ${row#*=}" smi_answered=yes
    done
}

nvidia_by_id() {
    for row in $PCI_IDS; do
        range=${row%,*}
        if [ $(($1 >= ${range%,*} && $1 <= ${range#*,})) = 1 ]; then echo "${row##*,}" && return; fi
    done
    echo nvidia
}

find_on_pci() {
    for address in $(children "$SYSFS/bus/pci/devices"); do
        place=$SYSFS/bus/pci/devices/$address
        vendor=$(content "$place/vendor")
        case $vendor in 0x1002 | 0x10de) ;; *) continue ;; esac
        device=$(content "$place/device") class=$(content "$place/class")
        if has "$slots" "${address%.*}" || ! matches "$device $class" '0x[0-9a-f]{1,4} 0x[0-9a-f]{1,6}'; then continue; fi
        # Display controllers, and the processing accelerators that data-centre cards declare themselves as.
        if ! has '3 18' $((class >> 16)); then continue; fi
        slots="$slots ${address%.*}"
        if [ "$vendor" = 0x1002 ]; then found="$found amd"; else found="$found $(nvidia_by_id "$device")"; fi
    done
}

find_tegra() {
    compatible=$(content "$PROCFS/device-tree/compatible")
    compatible=${compatible:-$(content "$SYSFS/firmware/devicetree/base/compatible")}
    chip=$(echo "$compatible" | grep -Eo 'nvidia,tegra[0-9]+' | head -n 1)
    if [ "$chip" ] && [ ! "$smi_answered" ]; then
        gpu=$(look_up "$TEGRA" "${chip#*,}")
        found="$found ${gpu:-nvidia}"
    fi
}

# WSL shows one paravirtual device in place of every GPU, and has no topology.
find_behind_wsl() {
    if [ "$found" ]; then return; fi
    if content "$PROCFS/sys/kernel/osrelease" | grep -qi microsoft || content "$PROCFS/version" | grep -qi microsoft; then
        found='amd nvidia'
    fi
    for address in $(children "$SYSFS/bus/pci/devices"); do
        place=$SYSFS/bus/pci/devices/$address
        if [ "$(content "$place/vendor") $(content "$place/device")" = '0x1414 0x008e' ]; then found='amd nvidia'; fi
    done
}

# ---- Choosing ----

# `labels` are what was asked for, `gpus` all that get code, and `kept` the tags that are not skipped.
labels='' gpus='' kept=''

known_like() { for each in $KNOWN; do case $each in "$1"??) echo "$each" ;; esac done | xargs; }

choose() {
    labels="$labels $1"
    case $1 in
    amd) gpus="$gpus $(echo "$KNOWN" | sed 's/sm[0-9]*//g')" kept="$kept $AMD_MAJORS spirv" ;;
    nvidia) gpus="$gpus $(echo "$KNOWN" | sed 's/gfx[0-9a-f]*//g')" kept="$kept ptx" ;;
    gfx? | gfx??) gpus="$gpus $(known_like "$1")" kept="$kept $1" ;;
    gfx*)
        gpus="$gpus $1"
        has "$KNOWN" "$1" || kept="$kept spirv"
        ;;
    *)
        gpus="$gpus $1 $(look_up "$TWINS" "$1")"
        if ! has "$KNOWN" "$1"; then gpus="$gpus $(nearest_below "$1")" kept="$kept ptx"; fi
        ;;
    esac
}

nearest_below() { echo "$KNOWN" | tr ' ' '\n' | awk -v n="${1#sm}" '/^sm/ && substr($0, 3) + 0 < n + 0' | tail -n 1; }

# The GPUs of a list, without what other tools print around them.
listed() {
    text=$(printf '%s\n' "$1" | tr '[:upper:]' '[:lower:]')
    from_rocminfo=$(printf '%s\n' "$text" | sed -nE '/-generic/d; s/^\s*name:\s+(\S*gfx\S+).*/\1/p')
    printf '%s\n' "${from_rocminfo:-$text}" | sed -E -e "$PRODUCTS" -e 's/\(([0-9]+), *([0-9])\)/\1.\2/g' |
        tr -s "][(){}\"',;[:space:]" '\n' |
        sed -E '/^(gfx000|name:|-gencode|(-gencode=)?arch=compute_\w+)$/d; s/^([a-z0-9_:-]*=)*(amdgcn-amd-amdhsa--)?//'
}

choose_named() {
    members=$(look_up "$SETS" "$1")
    if has "$AMD_MAJORS" "$1"; then
        choose "$1"
    elif [ "$1" = native ]; then
        [ "$found" ] || fail "'native' stands for this machine's GPUs, and it has none" 'name the GPUs themselves'
        for device in $found; do choose "$device"; done
    elif [ "$members" ]; then
        for member in $members; do choose_named "$member"; done
    elif has 'ptx spirv' "$1"; then
        fail "'$1' serves different GPUs in different libraries" 'name the GPU itself'
    elif matches "$1" "$PROCESSOR_PATTERN(:(sramecc|xnack)[+-])*"; then
        choose "${1%%:*}"
    elif matches "$1" '(sm[_-]?|compute_)?[1-9][0-9]?\.?[0-9][af]?(\+ptx|-real|-virtual)?'; then
        number=$(echo "$1" | tr -cd 0-9)
        if ! has "$KNOWN" "sm$number" && ! matches "$1 $number" "[a-z].* ($UNLISTED_CAPABILITY)"; then
            fail "'$1' names no GPU" 'write it like gfx1030, sm_86 or 8.6'
        fi
        choose "sm$number"
    else
        fail "'$1' is not a GPU" 'write it like gfx1030, sm_86 or 8.6'
    fi
}

settle_choice() {
    labels=$(for label in $labels; do echo "$label"; done | awk '{ print substr($0, 1, 2), length, $0 }' |
        sort -u -k1,1 -k2,2n -k3,3 | cut -d' ' -f3 | xargs)
    amd_cards=''
    for gpu in $gpus; do
        case $gpu in gfx*)
            kept="$kept $(major "$gpu")"
            has "$INTEGRATED" "$gpu" || amd_cards="$amd_cards $gpu"
            ;;
        esac
    done
    for gpu in ${amd_cards:-$gpus}; do gpus="$gpus $(look_up "$STAND_INS" "$gpu")"; done
    kept="$kept $gpus ${labels:+other}"
}

# What the selector provides, so that metapackages do not ask for the other families.
skipped_tags() {
    for tag in $AMD_MAJORS $KNOWN ptx spirv other; do has "$kept" "$tag" || printf 'archsplit-skip-%s ' "$tag"; done
}

# What it conflicts with: only tags that no family with a chosen GPU can have, in any library.
forbidden_tags() {
    for tag in $AMD_MAJORS; do has "$kept" "$tag" || printf 'archsplit-code-%s ' "$tag"; done
    case $kept in *gfx*) ;; *) printf 'archsplit-code-spirv ' ;; esac
    has "$kept" ptx || printf 'archsplit-serves-later '
    has "$kept" other || printf 'archsplit-code-other '
    for series in $SERIES; do
        rest=$(words "$series") kinds=serves
        case $series in gfx*) if has "$kept" "$(major "${series%%,*}")"; then kinds='serves spans'; fi ;; esac
        for first in $rest; do
            for last in $rest; do
                if has "$gpus" "$last"; then break; fi
                for kind in $kinds; do printf 'archsplit-%s-%s-%s ' "$kind" "$first" "$last"; done
            done
            rest=${rest#* }
        done
    done
}

# ---- Telling the user ----

# By the tables that the loader reads, which have a line "all N-all" and a line "GPU PACKAGE" for each GPU with code.
tell_of_missing_code() {
    for label in $labels; do
        has "$gpus" "$label" || continue
        # shellcheck disable=SC2016 # The dollars are awk's.
        find "$ROOT/usr/lib" -maxdepth 4 -path '*/usr/lib/*/archsplit/*/packages' -exec awk -v gpu="$(spelled "$label")" '
            $1 == "all" { library = substr($2, 1, length($2) - 4) }
            substr($1, 1, 2) == substr(gpu, 1, 2) { of_vendor[library] }
            $1 == gpu { served[library] }
            END { for (library in of_vendor) if (!(library in served)) print library " has no code for " gpu }
        ' {} + 2>/dev/null | sort | tr -c '[:print:]\n' '?'
    done
}

tell_of_integrated() {
    spare='' cards='' visible='' number=0
    for gpu in $topology; do
        if has "$INTEGRATED" "$gpu"; then spare=$gpu; else visible="$visible $number"; fi
        number=$((number + 1))
    done
    for gpu in $found; do has "$INTEGRATED amd nvidia $cards" "$gpu" || cards="$cards $gpu"; done
    if [ ! "$spare" ] || [ ! "$cards" ]; then return; fi
    say "$spare is an integrated GPU, and this machine also has a card."
    if has "$labels" "$spare"; then say "  To leave out its code:  archsplit-select$(spelled "$cards")"; fi
    if [ "$visible" ]; then
        say "  To hide it from HIP:    export ROCR_VISIBLE_DEVICES=$(joined "$visible" ,)" \
            '  HIP can fail on every GPU if a library has no code for one that it sees.'
    fi
}

# ---- Building and installing ----

# Those of the installed split libraries. One that has a family and no metapackage would not gain the other chosen ones.
installed_metapackages() {
    # shellcheck disable=SC2016 # The dollars are dpkg's and awk's.
    dpkg-query -W -f '${db:Status-Status} ${Package} ${Architecture} ${Pre-Depends}, ${Depends}\n' |
        tr ',|()' '    ' | awk -v native="$(dpkg --print-architecture)" '
            $1 == "installed" && index($0 " ", " " $2 "-all ") && index($0 " ", " " $2 "-gpu ") {
                printf "%s-all%s ", $2, ($3 == native || $3 == "all" ? "" : ":" $3)
            }'
}

# Sets `deb`.
# shellcheck disable=SC2034 # control_file uses them.
build_selector() {
    name=$(joined "${labels:-none}" - | sed "s/^/$NAME_PREFIX/" | cut -c "1-$LONGEST_NAME" | sed 's/-*$//')
    skipped=$(joined "$(skipped_tags)" ', ') forbidden=$(joined "$(forbidden_tags)" ', ')
    metapackages=$(joined "$libraries" ', ')
    mkdir -p "$work/tree/DEBIAN" "$work/tree/${SELECTION_FILE%/*}"
    printf '%s\n' "$SELECTION_HEADER" "$labels" >"$work/tree/$SELECTION_FILE"
    control_file | sed -e 's/, $//' -e '/^[A-Za-z]*: $/d' >"$work/tree/DEBIAN/control"
    (cd "$work/tree" && md5sum "$SELECTION_FILE" >DEBIAN/md5sums)
    deb=$work/${name}_${VERSION}_all.deb
    dpkg-deb --root-owner-group -Zxz --build "$work/tree" "$deb" >/dev/null || fail 'dpkg-deb cannot build the selector'
}

# apt may solve a conflict by removing anything. Only GPU code and the last selector may go.
require_harmless() {
    for package in $1; do
        case $package in "$NAME_PREFIX"*) continue ;; esac
        # shellcheck disable=SC2016 # The dollar is dpkg's.
        [ "$(dpkg-query -W -f '${X-Archsplit-Package}' "$package")" ] ||
            fail "apt would remove $package, so nothing was changed" "run 'apt update' and 'apt upgrade' first"
    done
}

show_plan() {
    # shellcheck disable=SC2086 # A list.
    if ! apt-get --simulate install "$deb" $libraries >"$work/plan" 2>&1; then
        sed -n '/^The following packages have unmet/,$p; /^E: /p' "$work/plan" | uniq >&2
        fail 'apt cannot install the selector, so nothing was changed' "run 'apt update' and 'apt upgrade' first"
    fi
    added=$(awk '$1 == "Inst" { print $2 }' "$work/plan" | xargs)
    removed=$(awk '$1 == "Remv" || $1 == "Purg" { print $2 }' "$work/plan" | xargs)
    require_harmless "$removed"
    say "Split libraries will get only the code for $choice, now and later." \
        ${added:+"  Install: $added"} ${removed:+"  Remove:  $removed"}
}

install_selector() {
    as_root=''
    if [ "$(id -u)" != 0 ]; then
        as_root=$(command -v sudo) || fail 'installing the selector needs root' 'run this as root'
    fi
    if [ ! "$yes" ]; then
        printf 'Continue? [Y/n] '
        read -r reply || { echo && fail 'no answer was given, so nothing was changed' 'pass --yes'; }
        matches "$reply" '\s*([Yy]([Ee][Ss])?)?\s*' || { say 'Nothing was changed.' && exit 1; }
    fi
    # shellcheck disable=SC2086 # A list.
    ${as_root:+"$as_root"} apt-get --yes install "$deb" $libraries || fail 'apt could not install the selector'
}

names='' none='' yes='' output=''
while [ $# -gt 0 ]; do
    case $1 in
    --none) none=yes ;;
    -y | --yes) yes=yes ;;
    --output=?*) output=${1#*=} ;;
    -o | --output)
        [ "${2-}" ] || fail "$1 needs a directory"
        output=$2 && shift
        ;;
    -h | --help) usage && exit ;;
    --version) say "archsplit-select $VERSION" && exit ;;
    --) shift && names="$names${*:+ $*}" && break ;;
    -*) fail "there is no option $1" 'see archsplit-select --help' ;;
    *) names="$names $1" ;;
    esac
    shift
done

if [ "$none" ] && [ "$names" ]; then fail '--none cannot be combined with GPUs or families'; fi
if [ ! "$none" ]; then
    find_in_topology
    [ "$ROOT" ] || find_by_nvidia_smi
    find_on_pci
    find_tegra
    find_behind_wsl
fi
if [ "$names" ]; then
    for word in $(listed "$names"); do choose_named "$word"; done
else
    for word in $found; do choose "$word"; done
fi
settle_choice
[ "$labels$none" ] || fail 'no GPU was named or found' 'name one, or pass --none to install no GPU code'
choice=$(joined "${labels:-no GPU}" "${labels:+,} ")

if [ ! "$names$none" ]; then say "Found: $(spelled "$choice")"; fi
for label in $labels; do
    if has 'amd nvidia' "$label"; then
        say "A GPU cannot be identified, so all $label code is kept. If you know what it is, name it."
    fi
done
tell_of_missing_code
tell_of_integrated

command -v dpkg-deb >/dev/null || fail 'dpkg-deb is not installed' 'the selector is a Debian package'
# apt reads the package as a user of its own.
umask 022
work=$(mktemp -d) || fail 'cannot make a temporary directory'
trap 'rm -rf "$work"' EXIT
trap 'fail interrupted' HUP INT TERM
chmod 755 "$work"
work=$(realpath "$work") libraries=$(installed_metapackages)
build_selector
if [ "$output" ]; then
    # apt takes an argument for a file only if it starts like a path.
    case $output in /* | ./*) file=$output/${deb##*/} ;; *) file=./$output/${deb##*/} ;; esac
    { mkdir -p "${file%/*}" && cp "$deb" "$file.new" && mv "$file.new" "$file"; } 2>/dev/null ||
        { rm -f "$file.new" && fail "cannot write into $output"; }
    say "Wrote ${file#./}. To install it:" "  sudo apt install $(quoted "$file") ${libraries% }"
else
    show_plan
    install_selector
fi
