#!/usr/bin/env bash
# Runs one daemon of a one-node Slurm cluster, on loopback and from a scratch folder.
#
# Usage: slurm.sh FOLDER configure|munged|slurmctld|slurmd
# Start them in that order, and set SLURM_CONF to FOLDER/slurm.conf.
set -euo pipefail
PATH=$PATH:/usr/sbin
folder=$1
export SLURM_CONF=$folder/slurm.conf

# The daemons listen on the address of the machine's name, whatever their configuration says.
address=$(getent ahostsv4 "$(hostname)" | awk 'NR == 1 { print $1 }') || true
if [[ $address != 127.* && $(hostname) != localhost ]]; then
    exec unshare --uts sh -c 'hostname localhost && exec "$@"' - "$0" "$@"
fi

case $2 in
configure)
    mkdir -m 755 "$folder" "$folder/state" "$folder/spool"
    (umask 077 && head -c 128 /dev/urandom >"$folder/munge.key")
    read -r controller_port node_port < <(python3 -c '
import socket
print(*(held.getsockname()[1] for held in [socket.create_server(("127.0.0.1", 0)) for _ in "ab"]))')
    cat >"$SLURM_CONF" <<END
ClusterName=towerctl
SlurmctldHost=$(hostname -s)($address)
SlurmctldPort=$controller_port
SlurmdPort=$node_port
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
# A requeued job waits for its old credential to expire.
AuthInfo=socket=$folder/munge.sock,cred_expire=8
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=node NodeHostname=$(hostname -s) NodeAddr=$address CPUs=4 RealMemory=8000
PartitionName=main Nodes=node Default=YES
PartitionName=urgent Nodes=node PriorityTier=2
END
    ;;
munged)
    exec munged --foreground --force --key-file="$folder/munge.key" --socket="$folder/munge.sock" \
        --pid-file="$folder/munged.pid" --seed-file="$folder/munged.seed"
    ;;
slurmctld) exec slurmctld -D ;;
slurmd) exec slurmd -D -N node ;;
esac
