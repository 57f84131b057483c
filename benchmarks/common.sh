# What the scripts in this folder share.
# shellcheck shell=bash

# A virtual core that idles may wake elsewhere on its host, so this keeps the first two busy, at the
# lowest priority, until the script ends.
keep_cores_awake() {
    local core
    for core in 0 1; do
        taskset -c $core chrt --idle 0 sh -c "while [ -d /proc/$$ ]; do :; done" &
    done
}
