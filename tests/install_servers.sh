#!/bin/sh
# The servers for the cluster's tests, unless they are here already. They go in .venv/servers.
set -e
PATH="$PATH:$PWD/.venv/servers/bin"
wanted=""
command -v temporal >/dev/null || wanted="temporalio-cli"
if ! command -v initdb >/dev/null && ! ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1; then
    if command -v apt-get >/dev/null && [ "$(id -u)" = 0 ]; then
        # As root the server runs as another user, who may not be able to reach this folder.
        mkdir -p /etc/postgresql-common/createcluster.d
        echo "create_main_cluster = false" > /etc/postgresql-common/createcluster.d/none.conf
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends postgresql >/dev/null
    else
        wanted="$wanted postgresql"
    fi
fi
test -z "$wanted" && exit 0
for conda in micromamba mamba conda; do
    if command -v $conda >/dev/null; then
        exec $conda create --yes --quiet --prefix "$PWD/.venv/servers" --override-channels --channel conda-forge $wanted
    fi
done
echo "Put these on the PATH, or install micromamba so that they can be fetched: $wanted" >&2
exit 1
