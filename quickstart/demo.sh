#!/bin/sh
# Shows both packages at work on real Airflow. With --keep, the clusters stay up until Ctrl-C.
set -eu
cd "$(dirname "$0")/.."
echo "Installing Airflow and both packages into .work/ ..."
./nox -s demo_environment
exec .work/envs/demo/bin/python -m quickstart.demo "$@"
