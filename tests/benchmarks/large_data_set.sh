#!/usr/bin/env bash
# Opens and trains on 2 million frames, and fails past 5 s or 2 GB beyond the network's memory.
# Usage: large_data_set.sh PATH/TO/towerctl
set -euo pipefail
shopt -s inherit_errexit
towerctl=$1
export TOWERCTL_HOME
TOWERCTL_HOME=$(mktemp -d)
unset OBS_TOWER_PATH OBS_TOWER_RECORDINGS OBS_TOWER_IMAGE_LABELS
trap '"$towerctl" supervisor stop >/dev/null; rm -rf "$TOWERCTL_HOME"' EXIT

# Prints a job's peak resident memory in MB. Takes its name, its kind and its settings.
peak_memory() {
    local name=$1 kind=$2 status peak reading
    shift 2
    "$towerctl" start "$kind" --name "$name" --set device=cpu "${@/#/--set=}" >/dev/null
    while status=$("$towerctl" status "$name" --json) && [[ $status =~ \"(queued|running)\" ]]; do
        [[ $status =~ \"pid\":\ ([0-9]+) ]] &&
            reading=$(grep -s VmHWM "/proc/${BASH_REMATCH[1]}/status") && peak=${reading//[^0-9]/}
        sleep 0.5
    done
    "$towerctl" wait "$name" >/dev/null
    echo $((peak * 1024 / 1000000))
}

# One scripted recording, linked under as many names as it takes.
"$towerctl" start demos --set stop.updates=1 --set steps=1000 --wait >/dev/null
source=$(echo "$TOWERCTL_HOME"/recordings/*)
frames=$(find "$source" -name '*.png' | wc -l)
large=$TOWERCTL_HOME/large
mkdir "$large"
for ((copy = 0; copy * frames < 2000000; copy++)); do
    cp -al "$source" "$large/1_$((copy % 10 ? 100000000 + copy : copy))_0_scripted"
done

started=$(date +%s%N)
"$towerctl" data stats --set "data.recordings=$large" >/dev/null
milliseconds=$((($(date +%s%N) - started) / 1000000))
echo "$((copy * frames)) frames in $copy recordings open in $milliseconds ms"
((milliseconds < 5000))

sample=$(cd "$(dirname "$0")/../../data" && pwd)
"$towerctl" start classifier --set "data.labels=$sample/labels" --set "data.recordings=$sample/recordings" \
    --set stop.updates=1 --wait >/dev/null
network=$(peak_memory small clone "data.recordings=$sample/recordings" stop.updates=20)
# Enough updates to fill the cache of decoded frames twice over.
total=$(peak_memory large clone "data.recordings=$large" stop.updates=75)
echo "cloning peaks at $total MB, which is $((total - network)) MB more than on the sample"
((total - network < 2000))
