# For builds that call find_package(ucx), as UCXX's does: Weft's libraries under UCX's target names.
get_filename_component(_ucx_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(UCX_INCLUDE_DIRS "${_ucx_prefix}/include")

foreach(_ucx_library ucp ucs uct)
  if(NOT TARGET ucx::${_ucx_library})
    add_library(ucx::${_ucx_library} SHARED IMPORTED)
    set_target_properties(ucx::${_ucx_library} PROPERTIES
      IMPORTED_LOCATION "${_ucx_prefix}/lib/lib${_ucx_library}.so.0"
      INTERFACE_INCLUDE_DIRECTORIES "${UCX_INCLUDE_DIRS}")
  endif()
endforeach()
set_property(TARGET ucx::ucp ucx::uct PROPERTY INTERFACE_LINK_LIBRARIES ucx::ucs)

unset(_ucx_library)
unset(_ucx_prefix)
