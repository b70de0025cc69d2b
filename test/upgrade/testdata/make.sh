#!/bin/bash
# Writes home.tar.gz: a home folder as the vqload of commit 291a8dd leaves it.
# Usage: make.sh PATH-OF-THAT-VQLOAD. Never run it with a later one, since the
# archive stands for the folders that users already have.
set -eu
vqload=$1 archive=$(realpath "$(dirname "$0")")/home.tar.gz
export VQLOAD_HOME=/tmp/vqload-home
mkdir -m 700 $VQLOAD_HOME
trap 'rm -rf $VQLOAD_HOME' EXIT
cd $VQLOAD_HOME

printf 'id,customer,total\n1,north,10.50\n2,south,20.25\n3,north,5.00\n' >orders.csv
printf 'n\n1\n2\n3\n' >events.csv
sleep 1
"$vqload" load orders.csv --mode append --execution-id finished
"$vqload" run -e "
CREATE VIEW revenue AS SELECT customer, SUM(total) AS total FROM orders GROUP BY customer;
ALTER VIEW revenue CACHE FULL;
REFRESH revenue;
CREATE DATASOURCE JDBC shop DATABASEURI = 'jdbc:postgresql://127.0.0.1:1/sales' USERNAME = 'etl' USERPASSWORD = 'dummy-source-password';
CREATE USER analyst 'dummy-password' GRANT CONNECT, WRITE ON admin GRANT READ ON admin.orders;
CREATE SCHEDULE yearly CRON '30 2 1 1 *' AS REFRESH revenue;
SET 'vqload.limit.rows' = '12345';
CONNECT USER analyst PASSWORD 'dummy-password' DATABASE admin;
CREATE VIEW northern AS SELECT id FROM orders WHERE customer = 'north';"
"$vqload" run -e "ALTER USER analyst GRANT READ ON admin.northern"

# This load is killed while it waits between two rows.
"$vqload" load events.csv events.parquet --execution-id interrupted --max-rows-per-second 1 &
sleep 1
kill -9 $!
wait || true

tar --sort=name --owner=0 --group=0 --numeric-owner -cf - . | gzip -9n >"$archive"
