# A project that uses Husk from outside: fetched from HUSK_GIT_URL if that is set, and otherwise installed.
cmake_minimum_required(VERSION 3.21)
project(husk_user C)

if(HUSK_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(husk GIT_REPOSITORY ${HUSK_GIT_URL} GIT_TAG ${HUSK_GIT_TAG})
  FetchContent_MakeAvailable(husk)
else()
  find_package(husk 0.1 REQUIRED COMPONENTS static)
endif()

add_executable(train train.c)
target_link_libraries(train PRIVATE husk::husk)
add_executable(train_static train.c)
target_link_libraries(train_static PRIVATE husk::static)
install(TARGETS train)
