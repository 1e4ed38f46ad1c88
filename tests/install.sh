#!/usr/bin/env bash
# Installs the last commit with cargo and as a wheel, deletes the checkout that both came from, and
# runs the quick pipeline with each. Then the wheel's Python plays its agent, as docs/python.md shows.
# Arguments go to `towerctl pipeline`.
#
# LIBTORCH must name libtorch for the builds. INSTALL_TARGET keeps their compiled dependencies.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
target=${INSTALL_TARGET:-$scratch/target}
git clone --quiet "$(dirname "$0")/.." "$scratch/checkout"
cd "$scratch"

# Cargo takes a git source for unchanged, and would install what an earlier run has left.
(cd checkout && cargo clean --release --workspace --target-dir "$target")
cargo install --locked --git "file://$scratch/checkout" --root cargo --target-dir "$target" towerctl
make -C checkout wheel WHEEL_TARGET="$target"
python3 -m venv wheel
wheel/bin/pip install --quiet --no-compile checkout/target/wheels/towerctl-*.whl
# The page's first two programs: one plays at random, and one plays an exported agent.
awk '/^```/ { inside = 0 } inside && blocks <= 2; /^```python/ { inside = 1; blocks++ }' \
    checkout/docs/python.md > wheel/play.py
rm -rf checkout "$scratch/target"

grep -q '^.TH towerctl' wheel/share/man/man1/towerctl.1
env -i ldd wheel/bin/towerctl-train | grep "libtorch_cuda.so => $scratch/wheel/"
for install in cargo wheel; do
    mkdir "$install-user"
    towerctl() { env -i -C "$install-user" HOME="$scratch/$install-user" "$scratch/$install/bin/towerctl" "$@"; }
    towerctl doctor
    SECONDS=0
    towerctl pipeline --preset quick --wait "$@"
    towerctl supervisor stop
    echo "The $install install ran the quick pipeline in $SECONDS s."
done

towerctl checkpoints export low agent.pt --tail tail
env -i -C wheel-user "$scratch/wheel/bin/python" "$scratch/wheel/play.py"
env -i -C wheel-user HOME="$scratch/wheel-user" PATH="$scratch/wheel/bin" \
    towerctl start dqn --set problem=gym:CartPole-v1 --set max_steps=10000 --wait
towerctl supervisor stop
ls wheel/lib/*/site-packages/towerctl/{py.typed,_native.pyi}
