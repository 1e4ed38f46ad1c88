#!/usr/bin/env bash
# Runs the experiments of docs/dqn.md and docs/decision-focused.md, and prints their tables.
#
# Usage: studies.sh PATH/TO/towerctl PART...    The parts are dqn, gym, gridworld, snare and tb.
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

# Its arguments are the environment, and the return that four of five seeds must reach.
gym_task() {
    local name=${1%-v*} seed
    for seed in 10 11 12 13 14; do
        start dqn --name "$name-$seed" --set "problem=gym:$1" --set "seed=$seed"
        for checkpoint in best latest; do
            start eval --name "$name-$seed-$checkpoint" --from "$name-$seed:$checkpoint"
            towerctl metrics "$name-$seed-$checkpoint" --name mean_reward | tail -n 1 | cut -d, -f4
        done | paste -s
    done | awk -v name="$1" -v least="$2" '
        { print name ": best checkpoint " $1 ", last " $2; reached += $1 >= least }
        END { exit reached < 4 }'
}
gym() {
    gym_task CartPole-v1 475
    gym_task Acrobot-v1 -100
    gym_task MountainCar-v0 -150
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
