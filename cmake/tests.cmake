# Tests, found by their file names:
#   test/test_*.c             a CMocka program
#   test/opencl/test_*.c      one that needs OpenCL
#   test/mpi/test_*.c         one that needs MPI; built here and launched by a script
#   test_*_families.c         run once for each kernel family
#   test/test_*.sh            a script, given the build folder; test/opencl/ and test/mpi/ may hold some too
#   test/runners/*.c          a program that is built but needs arguments to run
#   test/fuzz/fuzz_*.c        a libFuzzer target, linked only with HUSK_FUZZ; test/opencl/ has some too

set(HUSK_TEST_CACHE ${PROJECT_BINARY_DIR}/cache CACHE PATH "Where tests keep built OpenCL programs")

# The driver's own cache is enough here, and PoCL compiles each program again to fill Husk's.
set(test_caches XDG_CACHE_HOME=${HUSK_TEST_CACHE} HUSK_DISK_CACHE=0)

function(husk_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "COMMAND;ENVIRONMENT")
  add_test(NAME ${name} COMMAND ${test_COMMAND})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${test_caches};${test_ENVIRONMENT}"
                                          SKIP_RETURN_CODE 77 TIMEOUT 1200)
endfunction()

function(husk_test_files result pattern)
  set(patterns test/${pattern})
  if(USE_OPENCL)
    list(APPEND patterns test/opencl/${pattern})
  endif()
  if(TARGET husk_mpi)
    list(APPEND patterns test/mpi/${pattern})
  endif()
  file(GLOB files RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS ${patterns})
  set(${result} ${files} PARENT_SCOPE)
endfunction()

husk_test_files(scripts "test_*.sh")
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  husk_test(${name} COMMAND bash ${PROJECT_SOURCE_DIR}/${script} ${PROJECT_BINARY_DIR}
            ENVIRONMENT HUSK_HAVE_PNG=${HUSK_HAVE_PNG})
endforeach()

husk_find(CMocka cmocka.h cmocka)
if(NOT CMocka_FOUND)
  message(STATUS "CMocka was not found: only the script tests are set up")
  return()
endif()

husk_test_files(support_sources "support/*.c")
add_library(husk_test_support STATIC ${support_sources})
target_link_libraries(husk_test_support PUBLIC husk_cases ${CMocka_LIBRARY})
target_compile_definitions(husk_test_support PUBLIC HUSK_TEST_DATA="${PROJECT_SOURCE_DIR}/test/data")

husk_test_files(test_sources "test_*.c")
file(GLOB runners RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS test/runners/*.c)
foreach(source IN LISTS test_sources runners)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  if(source MATCHES "^test/mpi/")
    target_link_libraries(${name} PRIVATE husk_mpi)
  elseif(name MATCHES "_families$" AND USE_OPENCL)
    husk_test(${name}_cpu COMMAND ${name} ENVIRONMENT HUSK_KERNELS=cpu)
    husk_test(${name}_gpu COMMAND ${name} ENVIRONMENT HUSK_KERNELS=gpu)
  elseif(NOT source MATCHES "^test/runners/")
    husk_test(${name} COMMAND ${name})
  endif()
  target_link_libraries(${name} PRIVATE husk_test_support)
endforeach()

husk_test_files(fuzzers "fuzz/fuzz_*.c")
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
