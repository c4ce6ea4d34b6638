# A project of your own, against an installed rankcheck.
cmake_minimum_required(VERSION 3.25)
project(my_losses LANGUAGES CXX)

find_package(rankcheck REQUIRED)
find_package(GTest REQUIRED)

# For `rankcheck check libmy_losses.so`.
rankcheck_add_subjects(my_losses ../new_loss.cpp)

add_executable(my_tests new_loss_test.cpp ../new_loss.cpp)
target_link_libraries(my_tests PRIVATE rankcheck::rankcheck GTest::gtest_main)
