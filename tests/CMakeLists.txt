find_package(GTest REQUIRED)

# The folders mirror the source's, and those of code that needs tensors need them here too.
rankcheck_part(plain_tests PLAIN cli/*.cpp fuzz/*.cpp harness/case/*.cpp harness/contract/*.cpp
  harness/base/*.cpp harness/oracle/*.cpp harness/plan/*.cpp harness/report/*.cpp
  harness/runner/*.cpp harness/search/*.cpp)
rankcheck_part(tensor_tests TENSORS reference/*.cpp harness/cluster/*.cpp
  harness/mutation/inject/*.cpp harness/simulator/*.cpp harness/taps/*.cpp harness/tensors/*.cpp
  released/*/declarations.cpp)
set_target_properties(plain_tests tensor_tests PROPERTIES EXCLUDE_FROM_ALL ON)
target_include_directories(plain_tests SYSTEM PRIVATE ${GTEST_INCLUDE_DIRS})
target_include_directories(tensor_tests SYSTEM PRIVATE ${GTEST_INCLUDE_DIRS})

# Never built here. It gives clang-tidy the flags for a file of the example project.
rankcheck_part(example_test PLAIN ../examples/cmake_project/*.cpp)
set_target_properties(example_test PROPERTIES EXCLUDE_FROM_ALL ON)

# The example of the first release, as a library that the commands load.
rankcheck_part(released_example_code TENSORS released/0ed6cca/new_loss.cpp)
set_target_properties(released_example_code PROPERTIES EXCLUDE_FROM_ALL ON)
add_library(released_example MODULE EXCLUDE_FROM_ALL)
target_link_libraries(released_example PRIVATE released_example_code rankcheck)

add_executable(tests EXCLUDE_FROM_ALL)
add_dependencies(tests released_example)
target_link_libraries(tests PRIVATE plain_tests tensor_tests rankcheck GTest::gmock_main)
