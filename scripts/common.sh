# Sourced by the scripts: where the tools for tests live.
# shellcheck shell=bash disable=SC2034
scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/protobridge}

kafka_version=4.2.0
apicurio_version=2.6.13.Final
seaweedfs_version=4.18
lint_version=2.12.2

kafka_home=$cache/kafka-$kafka_version
apicurio_home=$cache/apicurio-$apicurio_version
seaweedfs_home=$cache/seaweedfs-$seaweedfs_version
lint_home=$cache/golangci-lint-$lint_version
pgbouncer=/usr/sbin/pgbouncer
python_home=$cache/python-$(cksum <"$scripts/requirements.txt" | cut -d' ' -f1)

die() {
	echo "$0: $*" >&2
	exit 1
}

# postgres_bin prints the folder of the newest PostgreSQL server, or nothing.
postgres_bin() {
	{ compgen -G '/usr/lib/postgresql/*/bin/initdb' || true; } | sort -V | tail -n 1 | xargs -r dirname
}
