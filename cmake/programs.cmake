# The husk command, the examples and the benchmark programs.

# Adds the one-file program PREFIX_NAME, built to FOLDER/NAME, and returns its target in `program`.
function(husk_program prefix folder source)
  cmake_path(GET source STEM name)
  add_executable(${prefix}_${name} ${source})
  set_target_properties(${prefix}_${name} PROPERTIES OUTPUT_NAME ${name}
                                                     RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  set(program ${prefix}_${name} PARENT_SCOPE)
endfunction()

# The table of op cases serves the tests, the benchmarks and `husk devices --check`.
file(GLOB case_sources CONFIGURE_DEPENDS tool/cases/*.c)
add_library(husk_cases STATIC EXCLUDE_FROM_ALL ${case_sources})
target_link_libraries(husk_cases PUBLIC husk_static husk_private)

file(GLOB command_sources CONFIGURE_DEPENDS tool/husk/*.c)
if(HUSK_BUILD_COMMAND)
  add_executable(husk ${command_sources})
  if(TARGET husk_mpi)
    target_compile_definitions(husk PRIVATE HUSK_HAVE_MPI)
    target_link_libraries(husk PRIVATE husk_mpi)
  endif()
  target_link_libraries(husk PRIVATE husk_cases)
endif()

if(HUSK_BUILD_EXAMPLES)
  file(GLOB examples RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS examples/*.c)
  foreach(source IN LISTS examples)
    set(extra "")
    if(source MATCHES "/mpi_")
      set(extra husk_mpi)
    elseif(source MATCHES "/opencl_")
      set(extra OpenCL::OpenCL)
    endif()
    if(NOT extra OR TARGET "${extra}")
      husk_program(example examples ${source})
      target_link_libraries(${program} PRIVATE ${extra} husk_static m)
    endif()
  endforeach()

  if(CMAKE_CXX_COMPILER AND "cxx_std_20" IN_LIST CMAKE_CXX_COMPILE_FEATURES)
    husk_program(example examples examples/regression.cpp)
    target_link_libraries(${program} PRIVATE husk_static)
    target_compile_features(${program} PRIVATE cxx_std_20)
    target_compile_options(${program} PRIVATE -Wno-missing-field-initializers)
  endif()

  file(GLOB benchmarks CONFIGURE_DEPENDS tool/bench/*.c)
  if(USE_OPENCL)
    foreach(source IN LISTS benchmarks)
      husk_program(bench bench ${source})
      target_link_libraries(${program} PRIVATE husk_cases)
    endforeach()

    # It opens a model as the command does.
    file(GLOB planner_sources CONFIGURE_DEPENDS tool/offline/*.c)
    list(FILTER command_sources EXCLUDE REGEX "/(main|help)[.]c$")
    add_library(husk_command_parts STATIC EXCLUDE_FROM_ALL ${command_sources})
    target_link_libraries(husk_command_parts PUBLIC husk_cases)
    add_executable(offline_plan ${planner_sources})
    target_link_libraries(offline_plan PRIVATE husk_command_parts)
  endif()
endif()
