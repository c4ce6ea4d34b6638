# Programs that hold only the code that they test, for the presets `asan` and `tsan`.

set(harness "${PROJECT_SOURCE_DIR}/harness")
rankcheck_part(case_code PLAIN ${harness}/case/*.cpp ${harness}/text.cpp ${harness}/registry.cpp)
set(files agreement backend call exchange group random_state rank_context scheduler simulator
  tensors transfers)
list(TRANSFORM files REPLACE ".+" "${harness}/world/\\0.cpp")
rankcheck_part(simulator_code TENSORS ${files})

rankcheck_part(case_reader_target PLAIN case_reader.cpp)
rankcheck_part(simulator_target TENSORS simulator.cpp)
rankcheck_part(simulator_test_code TENSORS ../../tests/tensors/simulator_test.cpp)

find_package(GTest REQUIRED)
add_executable(fuzz_case_reader)
add_executable(fuzz_simulator)
add_executable(simulator_tests)
target_link_libraries(fuzz_case_reader PRIVATE case_reader_target case_code -fsanitize=fuzzer)
target_link_libraries(fuzz_simulator PRIVATE
  simulator_target simulator_code case_code -fsanitize=fuzzer)
target_link_libraries(simulator_tests PRIVATE
  simulator_test_code simulator_code case_code GTest::gmock_main)
