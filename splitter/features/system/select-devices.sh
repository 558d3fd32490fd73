# ---- Finding the GPUs ----

# `found` has a word for each GPU, or `amd` or `nvidia` for one that cannot be identified. `topology` has one for each
# GPU in the order of ROCm's numbers, and `slots` the PCI addresses of those that need no more looking at.
found='' topology='' slots='' smi_answered='' denied=''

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

# Whether a Slurm job was given the GPU of that number by its list $1.
is_granted() {
    if [ ! "${SLURM_JOB_ID-}" ] || ! matches "$1" '[0-9]+(,[0-9]+)*'; then return; fi
    has "$(words "$1")" "$2"
}

find_in_topology() {
    number=-1
    for node in $(children "$SYSFS/class/kfd/kfd/topology/nodes"); do
        file=$SYSFS/class/kfd/kfd/topology/nodes/$node/properties
        if [ -e "$file" ] && [ ! "$(content "$file")" ]; then denied=yes; fi
        version=$(property "$file" gfx_target_version) location=$(property "$file" location_id)
        if [ "$version" = 0 ] && [ "$(property "$file" simd_count)" = 0 ]; then continue; fi
        slots="$slots $(printf '%04x:%02x:%02x' "$(property "$file" domain)" $((location >> 8)) $((location >> 3 & 31)))"
        number=$((number + 1))
        is_granted "${ROCR_VISIBLE_DEVICES-}" "$number" || continue
        hardware=$(amd_gpu $((version / 10000)) $((version / 100 % 100)) $((version % 100)))
        gpu=$(posing_as "$node")
        gpu=${gpu:-${hardware:-amd}}
        found="$found $gpu $hardware" topology="$topology $gpu"
    done
}

find_by_nvidia_smi() {
    # Its status is 6 where it may use no GPU.
    answer=$(timeout 30 nvidia-smi --query-gpu=pci.bus_id,compute_cap,name --format=csv,noheader 2>/dev/null) ||
        { [ $? != 6 ] || smi_answered=yes; return 0; }
    number=-1
    for gpu in $(echo "$answer" | sed -nE 's/^[^,]*,\s*([0-9]{1,2})\.([0-9]),.*/sm\1\2/p'); do
        number=$((number + 1)) smi_answered=yes
        if is_granted "${CUDA_VISIBLE_DEVICES-}" "$number"; then found="$found $gpu"; fi
    done
}

# Whether the card at that address has no device file, in a container or where another card has one.
is_withheld() {
    minor=$(content "$PROCFS/driver/nvidia/gpus/$1/information" | sed -nE 's/^Device Minor:\s*([0-9]+).*/\1/p')
    [ "$minor" ] && [ ! -e "$ROOT/dev/nvidia$minor" ] &&
        { [ -e "$ROOT/dev/nvidiactl" ] || [ -e "$ROOT/.dockerenv" ] || [ -e "$ROOT/run/.containerenv" ]; }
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
        if [ "$vendor" = 0x1002 ]; then
            [ "$denied" ] || found="$found amd"
        elif [ ! "$smi_answered" ] && ! is_withheld "$address"; then
            found="$found $(nvidia_by_id "$device")"
        fi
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
