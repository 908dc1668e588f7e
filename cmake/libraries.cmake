# libhusk, static and shared from one set of objects, and libhusk_mpi.

file(GLOB_RECURSE sources RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS core/*.c device/*.c layers/*.c io/*.c train/*.c
                                                                      quantize/*.c)
list(FILTER sources EXCLUDE REGEX "^(train/mpi|core/base/posix|core/base/windows)/")
set(system core/base/posix)
if(WIN32)
  set(system core/base/windows)
endif()
file(GLOB system_sources RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS ${system}/*.c)
list(APPEND sources ${system_sources})
if(USE_OPENCL)
  file(GLOB device_list CONFIGURE_DEPENDS device/*.c)
  set_source_files_properties(${device_list} PROPERTIES COMPILE_DEFINITIONS USE_OPENCL)
else()
  list(FILTER sources EXCLUDE REGEX "^device/opencl/")
endif()

# What code with access to the private headers is compiled with.
add_library(husk_private INTERFACE)
target_include_directories(husk_private INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR} ${HUSK_GENERATED})
target_link_libraries(husk_private INTERFACE husk_dependencies)
add_dependencies(husk_private husk_generated)

add_library(husk_objects OBJECT ${sources} ${HUSK_PROTOBUF_SOURCES} ${HUSK_TABLE_SOURCES})
target_link_libraries(husk_objects PRIVATE husk_private)
target_compile_definitions(husk_objects PRIVATE HK_LOADS_OPENCL)

function(husk_library target kind file_name export_name)
  add_library(${target} ${kind} ${ARGN})
  if(NOT export_name STREQUAL "husk")
    add_library(husk::${export_name} ALIAS ${target})
  endif()
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file_name} EXPORT_NAME ${export_name}
                                             VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                              $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  if(NOT PROJECT_IS_TOP_LEVEL)
    set_property(TARGET ${target} PROPERTY INTERFACE_SYSTEM_INCLUDE_DIRECTORIES
                                           $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  endif()
  if(kind STREQUAL "SHARED" AND NOT APPLE AND NOT WIN32)
    target_link_options(${target} PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
  endif()
endfunction()

husk_library(husk_static STATIC husk static $<TARGET_OBJECTS:husk_objects>)
husk_library(husk_shared SHARED husk husk $<TARGET_OBJECTS:husk_objects>)
target_link_libraries(husk_static PRIVATE ${HUSK_DEPENDENCIES})
target_link_libraries(husk_shared PRIVATE ${HUSK_DEPENDENCIES})

if(WIN32)
  include(cmake/dll.cmake)
endif()

# Inside another project, BUILD_SHARED_LIBS chooses, as it does for that project's own libraries.
if(PROJECT_IS_TOP_LEVEL OR BUILD_SHARED_LIBS)
  add_library(husk::husk ALIAS husk_shared)
else()
  add_library(husk::husk ALIAS husk_static)
endif()

# The helper that builds kernels on all cores. The library looks for it near its own file, and then in these folders.
if(USE_OPENCL)
  set(helper_sources ${system_sources})
  list(FILTER helper_sources INCLUDE REGEX "/(child|process|files|wide)[.]c$")
  add_executable(husk-compile tool/husk_compile.c device/opencl/runtime/compiler.c
                              device/opencl/runtime/helper_messages.c device/opencl/runtime/nvidia_ptx.c
                              core/base/error.c core/base/memory.c ${helper_sources})
  target_include_directories(husk-compile PRIVATE include ${PROJECT_SOURCE_DIR})
  target_compile_definitions(husk-compile PRIVATE $<TARGET_PROPERTY:husk_dependencies,INTERFACE_COMPILE_DEFINITIONS>)
  target_link_libraries(husk-compile PRIVATE OpenCL::OpenCL Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(husk-compile PROPERTIES RUNTIME_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}>)
  add_dependencies(husk_static husk-compile)
  add_dependencies(husk_shared husk-compile)
  set(HUSK_HELPER_FOLDER ${CMAKE_INSTALL_LIBDIR}/husk)
  if(WIN32)
    set(HUSK_HELPER_FOLDER ${CMAKE_INSTALL_BINDIR})
  endif()
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(SOURCE device/opencl/runtime/helper_path.c PROPERTY COMPILE_DEFINITIONS HK_BIN_TO_LIB="${bin_to_lib}"
               HK_BUILD_FOLDER="${PROJECT_BINARY_DIR}" HK_INSTALLED_LIB="${CMAKE_INSTALL_FULL_LIBDIR}")
endif()

# libhusk_mpi is static, so that it goes with either libhusk; a program names the one that it wants after it.
file(GLOB mpi_sources CONFIGURE_DEPENDS train/mpi/*.c)
if(HUSK_USE_MPI AND MPI_C_FOUND AND mpi_sources)
  husk_library(husk_mpi STATIC husk_mpi mpi ${mpi_sources})
  target_include_directories(husk_mpi PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(husk_mpi PUBLIC MPI::MPI_C)
endif()
