# Finds what Husk links. HUSK_DEPENDENCIES lists it; husk_dependencies carries it to our own targets.

# For libraries that install no CMake package everywhere. Sets NAME_FOUND and NAME_LIBRARY.
macro(husk_find name header library)
  find_path(${name}_INCLUDE_DIR ${header} ${ARGN})
  find_library(${name}_LIBRARY ${library} ${ARGN})
  mark_as_advanced(${name}_INCLUDE_DIR ${name}_LIBRARY)
  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY)
    set(${name}_FOUND TRUE)
    target_include_directories(husk_dependencies SYSTEM INTERFACE ${${name}_INCLUDE_DIR})
  endif()
endmacro()

add_library(husk_dependencies INTERFACE)

set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
husk_find(Jansson jansson.h jansson REQUIRED)
husk_find(ProtobufC protobuf-c/protobuf-c.h protobuf-c REQUIRED)
# Newer protobuf-c comes only as a plugin for protoc.
find_program(PROTOC_C NAMES protoc-c protoc NAMES_PER_DIR REQUIRED)
if(NOT PROTOC_C MATCHES "protoc-c$")
  find_program(PROTOC_GEN_C protoc-gen-c REQUIRED)
  set(PROTOC_C ${PROTOC_C} --plugin=${PROTOC_GEN_C})
endif()
set(HUSK_DEPENDENCIES ${Jansson_LIBRARY} ${ProtobufC_LIBRARY} ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS} m)

if(USE_OPENCL)
  find_package(OpenCL)
  husk_find(CLBlast clblast_c.h clblast)
  if(NOT OpenCL_FOUND OR NOT CLBlast_FOUND)
    message(FATAL_ERROR "OpenCL or CLBlast is missing: run tool/install_packages, or configure with -DUSE_OPENCL=OFF")
  endif()
  list(PREPEND HUSK_DEPENDENCIES ${CLBlast_LIBRARY} OpenCL::OpenCL)
  target_compile_definitions(husk_dependencies INTERFACE CL_TARGET_OPENCL_VERSION=120
                                                         $<$<PLATFORM_ID:Darwin>:CL_SILENCE_DEPRECATION>)
endif()

foreach(format JPEG PNG)
  set(HUSK_HAVE_${format} FALSE)
  if(HUSK_USE_IMAGES)
    find_package(${format})
    if(${format}_FOUND)
      set(HUSK_HAVE_${format} TRUE)
      list(PREPEND HUSK_DEPENDENCIES ${format}::${format})
      target_compile_definitions(husk_dependencies INTERFACE HUSK_HAVE_${format})
    endif()
  endif()
endforeach()

if(HUSK_USE_MPI)
  find_package(MPI COMPONENTS C)
endif()

target_link_libraries(husk_dependencies INTERFACE ${HUSK_DEPENDENCIES})
