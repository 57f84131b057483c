# Gives a test `module`, from Lmod or Environment Modules, whichever is installed. Debian's two conflict.
# shellcheck shell=bash

# The folder that has a start-up file for each shell.
module_init=/usr/share/modules/init
[[ ! -d /usr/share/lmod ]] || module_init=/usr/share/lmod/lmod/init

# use_modules PREFIX
use_modules() {
    set +u
    # shellcheck source=/dev/null
    source "$module_init/bash"
    module use "$1/share/modulefiles"
}
