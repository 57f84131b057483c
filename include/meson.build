public_headers = [
  'ucm/api/ucm.h',
  'ucp/api/ucp.h',
  'ucp/api/ucp_am.h',
  'ucp/api/ucp_compat.h',
  'ucp/api/ucp_context.h',
  'ucp/api/ucp_datatype.h',
  'ucp/api/ucp_def.h',
  'ucp/api/ucp_endpoint.h',
  'ucp/api/ucp_listener.h',
  'ucp/api/ucp_memory.h',
  'ucp/api/ucp_request.h',
  'ucp/api/ucp_rma.h',
  'ucp/api/ucp_stream.h',
  'ucp/api/ucp_tag.h',
  'ucp/api/ucp_version.h',
  'ucp/api/ucp_worker.h',
  'ucs/config/types.h',
  'ucs/memory/memory_type.h',
  'ucs/sys/compiler_def.h',
  'ucs/type/cpu_set.h',
  'ucs/type/status.h',
  'ucs/type/thread_mode.h',
  'uct/api/uct.h',
  'weft/datatype.h',
]

# Under a folder of their own, so that an installed UCX is never disturbed.
install_headers(public_headers, subdir: 'weft', preserve_path: true)
