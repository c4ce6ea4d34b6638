# Programs that hold only the parts that they test, for the presets `asan` and `tsan`. They link in
# any build, which is how CI sees that those parts are whole.

rankcheck_part(case_reader_target PLAIN case_reader.cpp)
rankcheck_part(simulator_target TENSORS simulator.cpp)
file(GLOB simulator_test_files CONFIGURE_DEPENDS ../../tests/harness/simulator/*.cpp)
rankcheck_part(simulator_test_code TENSORS ${simulator_test_files})

find_package(GTest REQUIRED)
add_executable(fuzz_case_reader)
add_executable(fuzz_simulator)
add_executable(simulator_tests)
target_link_libraries(fuzz_case_reader PRIVATE case_reader_target basics -fsanitize=fuzzer)
target_link_libraries(fuzz_simulator PRIVATE simulator_target simulator basics -fsanitize=fuzzer)
target_link_libraries(simulator_tests PRIVATE
  simulator_test_code simulator basics GTest::gmock_main)
add_custom_target(sanitizer_targets DEPENDS fuzz_case_reader fuzz_simulator simulator_tests)
