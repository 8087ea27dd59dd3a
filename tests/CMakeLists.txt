find_package(doctest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/module\\.cpp$")
add_executable(rudajit-tests ${sources})
target_include_directories(rudajit-tests PRIVATE .)
target_link_libraries(rudajit-tests PRIVATE rudajit-objects rudajit-support rudajit-cuda-headers doctest::doctest)
target_compile_definitions(rudajit-tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
if(NOT RUDAJIT_SANITIZE)
  target_compile_options(rudajit-tests PRIVATE -O1)
endif()
add_test(NAME rudajit-tests COMMAND rudajit-tests)

add_library(rudajit-stand-in-cuda MODULE runtime/device/cuda/stand_in/module.cpp)
target_link_libraries(rudajit-stand-in-cuda PRIVATE rudajit-cuda-headers)
target_compile_options(rudajit-stand-in-cuda PRIVATE -O1)
# With this folder on LD_LIBRARY_PATH, a process takes it for the system's driver.
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stand-in)
file(CREATE_LINK ../../lib/librudajit-stand-in-cuda.so ${CMAKE_CURRENT_BINARY_DIR}/stand-in/libcuda.so.1 SYMBOLIC)
add_dependencies(rudajit-tests rudajit-stand-in-cuda)

# Beside the binaries, where the GPU kit has it too.
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/data ${CMAKE_CURRENT_BINARY_DIR}/data SYMBOLIC)
set_source_files_properties(runtime/format_test.cpp PROPERTIES COMPILE_DEFINITIONS
                            RUDAJIT_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
add_dependencies(rudajit-tests rudajit-cli)
