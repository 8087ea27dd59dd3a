cmake_minimum_required(VERSION 3.25)
project(rudajit VERSION 0.1.0 LANGUAGES C CXX)

option(RUDAJIT_WERROR "Treat compiler warnings as errors" OFF)
option(RUDAJIT_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(RUDAJIT_PYTHON "Build the Python package, for Python_EXECUTABLE, which must have nanobind" OFF)
set(RUDAJIT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${RUDAJIT_WERROR})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_options(-Wall -Wextra)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # GCC would clear and copy a TensorView with string instructions, which take a quarter of a small call to start.
  set(warm_call_options -mstringop-strategy=libcall)
endif()

set(Boost_USE_STATIC_LIBS ON)
find_package(Boost REQUIRED CONFIG COMPONENTS context)
find_package(fmt REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
find_path(RUDAJIT_XXHASH_INCLUDE xxhash.h REQUIRED)
find_library(RUDAJIT_XXHASH_LIBRARY libxxhash.a REQUIRED)
find_path(RUDAJIT_TOML_INCLUDE toml++/toml.h REQUIRED)
include(cmake/cuda.cmake)
include(cmake/llvm_modules.cmake)

# After the LLVM modules, which are built without sanitizers, and so come out of ccache.
add_link_options(-B${llvm_bin} -fuse-ld=lld)
if(RUDAJIT_SANITIZE)
  # GCC's warnings are unreliable on instrumented code, which it also takes long to optimize.
  set(CMAKE_COMPILE_WARNING_AS_ERROR OFF)
  add_compile_options(-fsanitize=${RUDAJIT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -Og -g1 -UNDEBUG)
  add_link_options(-fsanitize=${RUDAJIT_SANITIZE})
endif()

file(GLOB_RECURSE templates CONFIGURE_DEPENDS templates/*.hpp templates/*.cuh)
add_custom_command(
  OUTPUT embedded_templates.cpp
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${PROJECT_SOURCE_DIR}/templates -DOUTPUT=embedded_templates.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_templates.cmake
  DEPENDS ${templates} cmake/embed_templates.cmake
  VERBATIM)

# So that a new format is its file and its row in runtime/format.cpp, and nothing more.
file(GLOB formats CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/templates templates/common/formats/*.hpp)
list(TRANSFORM formats REPLACE ".+" "#include \"\\0\"\n")
string(JOIN "" format_includes ${formats})
file(CONFIGURE OUTPUT generated/all_formats.hpp CONTENT "${format_includes}")
set_source_files_properties(runtime/format.cpp PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/generated)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cache/*.cpp codegen/*.cpp runtime/*.cpp bindings/c/*.cpp)
list(FILTER sources EXCLUDE REGEX "/module\\.cpp$")
# The tests link these objects, and so reach what the shared library hides.
add_library(rudajit-objects OBJECT ${sources} embedded_templates.cpp)
add_dependencies(rudajit-objects rudajit-clang rudajit-linker)
set_target_properties(rudajit-objects PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(rudajit-objects PRIVATE -fno-semantic-interposition -fno-plt ${warm_call_options})
target_include_directories(rudajit-objects PUBLIC . runtime/include bindings/c/include templates)
# spdlog's own target would bring the shared fmt, and the binaries are to need the system's C and C++ libraries only.
target_include_directories(rudajit-objects SYSTEM PRIVATE ${RUDAJIT_XXHASH_INCLUDE} ${RUDAJIT_TOML_INCLUDE}
                           $<TARGET_PROPERTY:spdlog::spdlog_header_only,INTERFACE_INCLUDE_DIRECTORIES>)
set_source_files_properties(runtime/log.cpp PROPERTIES COMPILE_DEFINITIONS SPDLOG_FMT_EXTERNAL)
set_source_files_properties(codegen/nvrtc.cpp PROPERTIES COMPILE_DEFINITIONS
                            RUDAJIT_NVRTC_FOLDER="${RUDAJIT_NVRTC_FOLDER}")
set_source_files_properties(runtime/version.cpp PROPERTIES COMPILE_DEFINITIONS RUDAJIT_VERSION="${PROJECT_VERSION}")
target_link_libraries(rudajit-objects
  PUBLIC fmt::fmt-header-only Threads::Threads
  PRIVATE rudajit-cuda-headers Boost::context OpenMP::OpenMP_CXX ${RUDAJIT_XXHASH_LIBRARY} ${CMAKE_DL_LIBS})

add_library(rudajit SHARED)
add_library(rudajit::rudajit ALIAS rudajit)
target_link_libraries(rudajit PRIVATE rudajit-objects)
target_compile_features(rudajit INTERFACE cxx_std_20)
target_include_directories(rudajit INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>
                                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/bindings/c/include>)
# Threads and fork handlers outlive a dlclose, so the library stays loaded.
target_link_options(rudajit PRIVATE
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map,-Bsymbolic-functions,-z,nodelete)
set_target_properties(rudajit PROPERTIES LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)

if(RUDAJIT_SANITIZE)
  # ThreadSanitizer cannot follow the simulator from stack to stack. It must see the backend, which threads share.
  file(GLOB simulator_sources runtime/device/sim/*.cpp)
  list(FILTER simulator_sources EXCLUDE REGEX "/sim_backend\\.cpp$")
  set_source_files_properties(${simulator_sources} PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread)
endif()

add_subdirectory(tools)
if(RUDAJIT_PYTHON)
  add_subdirectory(bindings/python)
endif()
if(RUDAJIT_PEERS)
  add_subdirectory(bindings/ggml)
endif()
include(cmake/install.cmake)
if(RUDAJIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
