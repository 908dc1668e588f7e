#!/usr/bin/env bash
# Jobs of several ranks on this machine, which talk through shared memory and the loopback interface only.
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=test/scripts/common.sh
source "$here/../../scripts/common.sh"
# shellcheck source=test/scripts/two_fashions.sh
source "$here/../../scripts/two_fashions.sh"
# shellcheck source=test/scripts/data.sh
source "$here/../../scripts/data.sh"
needs command -v mpirun
needs test -x "$build/test_mpi_ranks"

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
export OMPI_MCA_oob_tcp_if_include=127.0.0.0/8

# ranks COUNT COMMAND...: a job that hangs ends with status 110.
ranks() {
    mpirun --oversubscribe --bind-to none --timeout 300 -n "$@" </dev/null
}

# breaks COUNT COMMAND...: the job fails, and not by running out of time.
breaks() {
    local status=0
    ranks "$@" >out 2>err || status=$?
    [[ $status != 0 && $status != 110 ]] || fail "status $status from: $*"
}

scene=$build/test_mpi_ranks
for count in 2 3; do
    exits 0 ranks "$count" "$scene" lenet
    contains out "$count ranks end within"
    grep "ranks end within" out
done

# The rest is about processes, not kernels, so it spares the building of those.
export HUSK_DEVICE=reference

exits 0 "$scene" resume alone.husk
contains out "1 ranks end within 0.0e+00"

breaks 2 "$scene" kill run.husk
exits 0 ranks 3 "$scene" resume run.husk
contains out "starting at step 4"

breaks 2 "$scene" leave left.husk
contains out "it has to leave"

HUSK_MPI_TIMEOUT=5 breaks 2 "$scene" hang hung.husk
contains out "no answer within 5 s"

breaks 3 "$scene" differ
[[ $(grep -c "cause: rank 1: its data is not the same" out) == 1 ]] || fail "the cause is not given exactly once"

two_fashions fashion 5
exits 0 ranks 2 "$build/examples/mpi_lenet" fashion 1
[[ $(grep -c "^epoch 1/1: loss .*; validation loss" err) == 1 ]] || fail "the epoch is not reported exactly once"
breaks 2 "$build/examples/mpi_lenet" missing
[[ $(grep -c "^mpi_lenet: missing" err) == 1 ]] || fail "the cause is not given exactly once"

# The command. Its rank 1 is killed once there is a checkpoint, and other ranks go on from there.
idx_data small
train=("$build/husk" train mlp --data small --batch 12 --schedule constant --out command.husk --resume --json)
cat >doomed <<'END'
#!/bin/sh
if [ "$OMPI_COMM_WORLD_RANK" = 1 ]; then
    (while kill -0 $$ && [ ! -e command.husk ]; do sleep 0.05; done; kill -9 $$) >/dev/null 2>&1 &
fi
exec "$@"
END
chmod +x doomed
breaks 2 ./doomed "${train[@]}" --epochs 1000000
[[ -e command.husk ]] || fail "the job ended before its first checkpoint"
exits 0 ranks 3 "${train[@]}" --epochs 20
contains err "number of ranks was '2' and is now '3'"
json '.accuracy > 0.9'
