#!/bin/bash
# Writes owners.tar.gz: a home folder as the last vqload with five SQLite files leaves it.
# It has what home.tar.gz lacks: owners of views, restrictions, and the inputs and identities of loads.
# Usage: make_owners.sh PATH-OF-THAT-VQLOAD
set -eu
vqload=$1 archive=$(realpath "$(dirname "$0")")/owners.tar.gz
export VQLOAD_HOME=/tmp/vqload-home
mkdir -m 700 $VQLOAD_HOME
trap 'rm -rf $VQLOAD_HOME' EXIT
cd $VQLOAD_HOME

# The checksum of a pipe, unlike a file's, does not depend on where the folder is.
printf 'id,customer\n1,north\n2,south\n' | "$vqload" load - --table orders --mode append --execution-id finished
"$vqload" run -e "
CREATE USER analyst 'dummy-password' GRANT CONNECT, WRITE ON admin GRANT READ ON admin.orders;
CREATE USER clerk 'dummy-password' GRANT CONNECT, READ ON admin;
CONNECT USER analyst PASSWORD 'dummy-password' DATABASE admin;
CREATE VIEW northern AS SELECT id FROM orders WHERE customer = 'north';"
# This statement fails, and leaves a restriction.
"$vqload" run -e "CREATE GLOBAL_SECURITY_POLICY veil ENABLED = TRUE AUDIENCE (ALL) ELEMENTS (ALL VIEWS) RESTRICTION (DENY)" || true
"$vqload" run -e "WAIVE RESTRICTION veil FOR USER analyst"

tar --sort=name --owner=0 --group=0 --numeric-owner -cf - . | gzip -9n >"$archive"
