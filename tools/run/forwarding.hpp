#pragma once

#include "tools/run/environment.hpp"

namespace weft::run {

/// Has Open MPI's launchers pass the preload, and Weft's and UCX's settings, to ranks on other
/// hosts. They pass their own variables anyway, and Hydra and Slurm pass everything unless told
/// otherwise. The command changes only if it has options that would defeat the environment.
void forward_to_other_hosts(Command& command, Warnings& warnings);

/// The same for launchers that a shell will start later, with options that are not known yet.
/// Open MPI 4 passes on no setting of Weft's then, unless its user names it.
void forward_from_shell(Warnings& warnings);

} // namespace weft::run
