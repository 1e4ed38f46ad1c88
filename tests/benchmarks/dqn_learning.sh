#!/usr/bin/env bash
# Runs the experiments of docs/dqn.md, and prints their results.
#
# Usage: dqn_learning.sh PATH/TO/towerctl PART...    The parts are dqn and gym.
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
    for seed in 0 1 2 3 4; do
        start dqn --name "tiger-$seed" --set problem=tiger --set "seed=$seed"
        start eval --name "fresh-$seed" --from "tiger-$seed:latest" --set episodes=900
        towerctl metrics "fresh-$seed" --name mean_discounted | tail -n 1 | cut -d, -f4
    done | awk '
        { print "tiger " $1; total += $1; low += $1 < 12 }
        END { exit total / NR < 18 || low }'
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

for part; do "$part"; done
