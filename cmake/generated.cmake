# Kernel headers, protobuf code and the tables of ops, written under HUSK_GENERATED at the paths of their sources.

set(HUSK_GENERATED ${PROJECT_BINARY_DIR}/generated)

if(CMAKE_CROSSCOMPILING)
  find_program(HUSK_HOST_CC NAMES cc gcc clang REQUIRED NO_CMAKE_FIND_ROOT_PATH DOC "The build machine's own compiler")
  set(HUSK_CLSRC_TO_HEADER ${PROJECT_BINARY_DIR}/clsrc_to_header${CMAKE_HOST_EXECUTABLE_SUFFIX})
  add_custom_command(
    OUTPUT ${HUSK_CLSRC_TO_HEADER}
    COMMAND ${HUSK_HOST_CC} ${PROJECT_SOURCE_DIR}/tool/clsrc_to_header.c -o ${HUSK_CLSRC_TO_HEADER}
    DEPENDS tool/clsrc_to_header.c
    VERBATIM)
else()
  add_executable(clsrc_to_header tool/clsrc_to_header.c)
  set(HUSK_CLSRC_TO_HEADER clsrc_to_header)
endif()

set(generated_files "")
if(USE_OPENCL)
  file(GLOB_RECURSE kernels RELATIVE ${PROJECT_SOURCE_DIR}/kernels CONFIGURE_DEPENDS kernels/*.cl)
  foreach(kernel IN LISTS kernels)
    set(header ${HUSK_GENERATED}/kernels/${kernel}.h)
    cmake_path(GET header PARENT_PATH folder)
    file(MAKE_DIRECTORY ${folder})
    add_custom_command(
      OUTPUT ${header}
      COMMAND ${HUSK_CLSRC_TO_HEADER} ${PROJECT_SOURCE_DIR}/kernels ${kernel} ${header} ${header}.d
      DEPENDS ${HUSK_CLSRC_TO_HEADER} kernels/${kernel}
      DEPFILE ${header}.d
      COMMENT "Embedding kernels/${kernel}"
      VERBATIM)
    list(APPEND generated_files ${header})
  endforeach()
endif()

set(HUSK_PROTOBUF_SOURCES "")
file(GLOB_RECURSE schemas RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS io/*.proto)
file(MAKE_DIRECTORY ${HUSK_GENERATED})
foreach(schema IN LISTS schemas)
  string(REGEX REPLACE "proto$" "pb-c" stem ${HUSK_GENERATED}/${schema})
  add_custom_command(
    OUTPUT ${stem}.c ${stem}.h
    COMMAND ${PROTOC_C} --proto_path=${PROJECT_SOURCE_DIR} --c_out=${HUSK_GENERATED} ${PROJECT_SOURCE_DIR}/${schema}
    DEPENDS ${schema}
    COMMENT "Compiling ${schema}"
    VERBATIM)
  list(APPEND generated_files ${stem}.c ${stem}.h)
  list(APPEND HUSK_PROTOBUF_SOURCES ${stem}.c)
endforeach()

file(GLOB op_sources CONFIGURE_DEPENDS core/ops/*.[ch] device/reference/*.c device/opencl/ops/*.c)
set(HUSK_TABLE_SOURCES ${HUSK_GENERATED}/core/ops/table.c ${HUSK_GENERATED}/device/reference/table.c)
if(USE_OPENCL)
  list(APPEND HUSK_TABLE_SOURCES ${HUSK_GENERATED}/device/opencl/ops/table.c)
endif()
add_custom_command(
  OUTPUT ${HUSK_TABLE_SOURCES}
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DGENERATED=${HUSK_GENERATED} -P
          ${PROJECT_SOURCE_DIR}/cmake/op_tables.cmake
  DEPENDS cmake/op_tables.cmake ${op_sources}
  COMMENT "Listing the ops and their kernels"
  VERBATIM)
list(APPEND generated_files ${HUSK_TABLE_SOURCES})

add_custom_target(husk_generated DEPENDS ${generated_files})
