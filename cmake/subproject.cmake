# Husk inside another project, which builds only what it links, and installs only what its programs need to run.

get_directory_property(targets BUILDSYSTEM_TARGETS)
list(FILTER targets INCLUDE REGEX "^(husk_(objects|static|shared|mpi)|husk-compile|clsrc_to_header)$")
set_property(TARGET ${targets} PROPERTY EXCLUDE_FROM_ALL TRUE)

if(BUILD_SHARED_LIBS)
  set_property(TARGET husk_shared PROPERTY EXCLUDE_FROM_ALL FALSE)
  install(TARGETS husk_shared LIBRARY NAMELINK_SKIP)
endif()
if(TARGET husk-compile)
  install(PROGRAMS $<TARGET_FILE:husk-compile> DESTINATION ${HUSK_HELPER_FOLDER} OPTIONAL)
endif()
