# husk.dll exports what the public headers declare. The list is husk.def, from which any linker makes an import library.

file(GLOB headers CONFIGURE_DEPENDS include/husk/*.h)
list(FILTER headers EXCLUDE REGEX "/mpi[.]h$")
if(NOT USE_OPENCL)
  list(FILTER headers EXCLUDE REGEX "/opencl[.]h$")
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})

set(exports "")
set(declaration "\nHUSK_API[^(;]*[ *\n](husk_[a-z0-9_]+)[(]")
foreach(header IN LISTS headers)
  file(READ ${header} text)
  string(REGEX MATCHALL "${declaration}" functions "${text}")
  list(TRANSFORM functions REPLACE "${declaration}" "\\1")
  list(APPEND exports ${functions})
endforeach()
list(JOIN exports "\n" exports)
set(HUSK_EXPORT_LIST ${PROJECT_BINARY_DIR}/husk.def)
file(CONFIGURE OUTPUT ${HUSK_EXPORT_LIST} CONTENT "LIBRARY husk.dll\nEXPORTS\n${exports}\n")

target_sources(husk_shared PRIVATE ${HUSK_EXPORT_LIST})
set_target_properties(husk_shared PROPERTIES PREFIX "")
