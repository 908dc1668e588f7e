# Tests, found by their file names in any folder under test/, which mirrors the source:
#   test_*.c             a CMocka program
#   test_*_families.c    one that runs once for each kernel family
#   test_*.sh            a script, given the build folder
#   fuzz_*.c             a libFuzzer target, linked only with HUSK_FUZZ
#   runners/*.c          a program that is built but needs arguments to run
# What lies under opencl/ or mpi/ needs that library, and under windows/ that system. The MPI programs are launched by a script.

set(HUSK_TEST_CACHE ${PROJECT_BINARY_DIR}/cache CACHE PATH "Where tests keep built OpenCL programs")

# The driver's own cache is enough here, and PoCL compiles each program again to fill Husk's.
set(test_caches XDG_CACHE_HOME=${HUSK_TEST_CACHE} HUSK_DISK_CACHE=0)
# No fallback may hide a broken kernel. A test that provokes one switches this off itself.
set(test_environment ${test_caches} HUSK_STRICT=1)

function(husk_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "COMMAND;ENVIRONMENT")
  add_test(NAME ${name} COMMAND ${test_COMMAND})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${test_environment};${test_ENVIRONMENT}"
                                          SKIP_RETURN_CODE 77 TIMEOUT 1200)
endfunction()

function(husk_test_files result pattern)
  file(GLOB_RECURSE files RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS test/*.c test/*.sh)
  list(FILTER files INCLUDE REGEX "/${pattern}$")
  if(NOT USE_OPENCL)
    list(FILTER files EXCLUDE REGEX "/opencl/")
  endif()
  if(NOT TARGET husk_mpi)
    list(FILTER files EXCLUDE REGEX "/mpi/")
  endif()
  if(NOT WIN32)
    list(FILTER files EXCLUDE REGEX "/windows/")
  endif()
  # These are about what only POSIX has: fork(), limits, and standing between Husk and the driver.
  if(WIN32)
    list(FILTER files EXCLUDE REGEX "/test_(binary_cache|broken_kernels|build_progress|builds_beside_inference)[.]")
    list(FILTER files EXCLUDE REGEX "/test_(driver_faults|driver_limits|fork|limits|self_test)[.]")
  endif()
  if(CMAKE_CROSSCOMPILING)
    list(FILTER files EXCLUDE REGEX "/test_adding_an_op_families[.]")
  endif()
  set(${result} ${files} PARENT_SCOPE)
endfunction()

list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
husk_test_files(scripts "test_[^/]*[.]sh")
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  husk_test(${name} COMMAND bash ${PROJECT_SOURCE_DIR}/${script} ${PROJECT_BINARY_DIR}
            ENVIRONMENT HUSK_HAVE_PNG=${HUSK_HAVE_PNG} HUSK_HAVE_NETPBM=${HUSK_HAVE_NETPBM}
                        HUSK_HAVE_SOUND=${HUSK_HAVE_SOUND} "HUSK_EMULATOR=${emulator}"
                        HUSK_ENDING=${CMAKE_EXECUTABLE_SUFFIX})
endforeach()

husk_test(check_layers COMMAND ${PROJECT_SOURCE_DIR}/tool/check_layers ${PROJECT_BINARY_DIR})

if(CMAKE_CXX_COMPILER)
  add_executable(test_cpp_header test/core/test_cpp_header.cpp)
  set_target_properties(test_cpp_header PROPERTIES CXX_STANDARD 11 CXX_EXTENSIONS OFF)
  target_compile_options(test_cpp_header PRIVATE -pedantic)
  target_link_libraries(test_cpp_header PRIVATE husk_static)
  husk_test(test_cpp_header COMMAND test_cpp_header)
endif()

husk_find(CMocka cmocka.h cmocka)
if(NOT CMocka_FOUND)
  message(STATUS "CMocka was not found: only the script tests are set up")
  return()
endif()

husk_test_files(support_sources "support/[^/]*[.]c")
add_library(husk_test_support STATIC ${support_sources})
target_link_libraries(husk_test_support PUBLIC husk_cases ${CMocka_LIBRARY})
target_compile_definitions(husk_test_support PUBLIC HUSK_TEST_DATA="${PROJECT_SOURCE_DIR}/test/data")

husk_test_files(test_sources "test_[^/]*[.]c")
file(GLOB runners RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS test/runners/*.c)
if(WIN32)
  list(REMOVE_ITEM runners test/runners/onnx_cases.c) # it needs scandir()
endif()
foreach(source IN LISTS test_sources runners)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  if(source MATCHES "^test/train/mpi/")
    target_link_libraries(${name} PRIVATE husk_mpi)
  elseif(name MATCHES "_families$" AND USE_OPENCL)
    husk_test(${name}_cpu COMMAND ${name} ENVIRONMENT HUSK_KERNELS=cpu)
    husk_test(${name}_gpu COMMAND ${name} ENVIRONMENT HUSK_KERNELS=gpu)
  elseif(NOT source MATCHES "^test/runners/")
    husk_test(${name} COMMAND ${name})
  endif()
  target_link_libraries(${name} PRIVATE husk_test_support)
  if(source MATCHES "/opencl/")
    target_link_libraries(${name} PRIVATE OpenCL::OpenCL)
  endif()
endforeach()
if(TARGET test_driver_limits)
  set_target_properties(test_driver_limits PROPERTIES ENABLE_EXPORTS ON) # it stands between CLBlast and the driver
endif()

# ctest lists these as disabled where the build lacks the feature.
function(husk_tests_need feature)
  get_directory_property(tests TESTS)
  foreach(name IN LISTS ARGN)
    if(NOT HUSK_HAVE_${feature} AND test_${name} IN_LIST tests)
      set_tests_properties(test_${name} PROPERTIES DISABLED TRUE)
    endif()
  endforeach()
endfunction()
husk_tests_need(CSV csv tables data_faults comma_locale command_tables command_train training_examples)
husk_tests_need(CLBLAST driver_limits long_launches self_test)

# The example of docs/adding-an-op.md. Its tables of ops take the place of the library's.
if(TARGET test_adding_an_op_families)
  set(example ${PROJECT_BINARY_DIR}/example_op)
  set(example_sources ${example}/source/tool/cases/polar.c)
  foreach(folder core/ops device/reference device/opencl/ops)
    list(APPEND example_sources ${example}/source/${folder}/polar.c ${example}/generated/${folder}/table.c)
  endforeach()
  add_custom_command(
    OUTPUT ${example_sources}
    COMMAND bash ${PROJECT_SOURCE_DIR}/test/scripts/add_example_op.sh ${example} ${CMAKE_COMMAND}
            $<TARGET_FILE:clsrc_to_header>
    DEPENDS docs/adding-an-op.md test/scripts/add_example_op.sh clsrc_to_header ${op_sources}
    COMMENT "Adding the op of docs/adding-an-op.md"
    VERBATIM)
  target_sources(test_adding_an_op_families PRIVATE ${example_sources})
  target_include_directories(test_adding_an_op_families PRIVATE ${example}/generated)
endif()

husk_test_files(fuzzers "fuzz_[^/]*[.]c")
foreach(source IN LISTS fuzzers)
  cmake_path(GET source STEM name)
  if(HUSK_FUZZ)
    add_executable(${name} ${source})
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT ${source})
  endif()
  target_link_libraries(${name} PRIVATE husk_test_support)
endforeach()
