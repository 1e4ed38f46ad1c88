#!/usr/bin/env bash
# Runs the experiments of docs/dqn.md and docs/decision-focused.md, and prints their tables.
#
# Usage: studies.sh PATH/TO/towerctl PART...    The parts are dqn, gridworld, snare and tb.
set -euo pipefail

program=$1
shift
home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT
towerctl() { "$program" --home "$home" "$@"; }
start() { towerctl start "$@" --wait >/dev/null; }

dqn() {
    start dqn --name gridworld --sweep seed=0..4
    for seed in 1 2 3 4 5; do
        towerctl metrics "gridworld-$seed" --name greedy_value | tail -n 1 |
            awk -F, '{ print "greedy value " $4; exit $4 < 0.9 * 5.048389 }'
    done
    start dqn --name tiger --set problem=tiger --sweep seed=0..4 --sweep tiger_shows_action=false,true
    towerctl compare tiger --metric eval_discounted
    start dqn --name tower --set problem=tower
    start eval --name learnt --from tower:best
    start eval --name random --set player=random
    towerctl compare learnt random --metric mean_floor --metric floor_margin
}

# Its arguments are the domain, the last seed, the backward passes and further flags.
decision_focused() {
    local common=(decision-focused --set "domain=$1" --sweep "seed=0..$2" --sweep regime=random,near-optimal "${@:4}")
    start "${common[@]}" --name "$1-ts" --set method=TS
    start "${common[@]}" --name "$1-df" --sweep "backprop=$3"
    towerctl compare "$1-ts" "$1-df" --metric={result,true,untrained}/soft --metric=result/{strict,loss}
}

gridworld() {
    SECONDS=0
    start decision-focused --name timed --set stop.updates=100
    echo "One run of 100 epochs took $SECONDS s."
    ((SECONDS < 30))
    decision_focused gridworld 29 0,1,3,4,5,7 --set stop.updates=100
}
snare() { decision_focused snare 3 1,5; }
tb() { decision_focused tb 2 1,5; }

for part; do "$part"; done
