# rattler-build build --recipe packaging/conda --channel conda-forge

context:
  version: 0.1.0

package:
  name: weft
  version: ${{ version }}

source:
  path: ../..
  # What `meson subprojects download` has fetched is ignored by Git, and needed without a network.
  use_gitignore: false
  filter:
    exclude: [/build*, /output, /.cache, /.git]

build:
  number: 0
  script:
    # Conda's -O2 would come last. Its search path would come first, and lead to UCX's libraries.
    - export CFLAGS="${CFLAGS//-O2/}" CXXFLAGS="${CXXFLAGS//-O2/}" CPPFLAGS="${CPPFLAGS//-O2/}"
    - export LDFLAGS="${LDFLAGS//-Wl,-rpath,$PREFIX\/lib/}"
    # libxml2 brings GNU libiconv, whose header would hide glibc's.
    - rm -f "$PREFIX/include/iconv.h"
    # conda-forge's Open MPI is version 5, which needs no module. Its libfabric and libpmix have no headers.
    - meson setup build $MESON_ARGS -Doptimization=${{ optimization }} -Dauto_features=enabled
      -Dtests=disabled -Dexamples=disabled -Dopen_mpi=disabled -Dofi=disabled -Dpmix=disabled
    - meson compile -C build -j "$CPU_COUNT"
    - meson install -C build --no-rebuild
    # The compiler adds that path too, in front of the program's own.
    - patchelf --set-rpath '$ORIGIN/../lib/weft:$ORIGIN/../lib' "$PREFIX/bin/weft_perftest"
  # All but weft_perftest. Relocation would put the environment's lib, which may hold UCX, first in that path again.
  dynamic_linking:
    binary_relocation: ["lib/**", bin/weft_info, bin/weft_run]
  # Weft finds its files from where it is.
  prefix_detection:
    ignore_binary_files: true

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - git
    - meson
    - ninja
    - patchelf
    - pkg-config
  host:
    - cli11
    - fmt 9.*
    - libhwloc
    - libsodium
    - libxml2-devel # hwloc.pc names it
    - nlohmann_json
    - rdma-core
    - spdlog 1.11.*
  # Weft uses only the headers of fmt and spdlog, and runs without any of the others.
  ignore_run_exports:
    from_package: [fmt, libhwloc, libsodium, libxml2-devel, rdma-core, spdlog]

tests:
  - script:
      - test "$(weft_run --version)" = "weft_run $PKG_VERSION"
      - weft_info -v

about:
  summary: Communication runtime for HPC, with the UCP API of UCX
  description: |
    Open MPI, MPICH, Intel MPI, OpenSHMEM and mpi4py run on Weft unchanged. Its libraries and headers
    have folders of their own, so it installs beside UCX, and only weft_run or its module selects it.
  license: MIT
  license_file: LICENSE
