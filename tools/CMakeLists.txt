set(RUDAJIT_PEERS "" CACHE PATH "The folder that scripts/peers.sh fills; with it, there is a target rudajit-bench")

find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp timing/*.cpp)
add_library(rudajit-support STATIC ${sources})
target_include_directories(rudajit-support PUBLIC ${PROJECT_SOURCE_DIR}
                           $<TARGET_PROPERTY:rudajit,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(rudajit-support PUBLIC fmt::fmt-header-only nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX)

file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(rudajit-cli ${sources})
set_target_properties(rudajit-cli PROPERTIES OUTPUT_NAME rudajit)
target_link_libraries(rudajit-cli PRIVATE rudajit-support rudajit CLI11::CLI11)
# Parsing and printing need no speed, and take a third of the time to compile without it.
target_compile_options(rudajit-cli PRIVATE -O0)

function(add_benchmark name)
  add_executable(${name} EXCLUDE_FROM_ALL ${ARGN} ${PROJECT_SOURCE_DIR}/codegen/shared_library.cpp)
  target_include_directories(${name} SYSTEM PRIVATE ${RUDAJIT_PEERS}/llama.cpp/ggml/include)
  # ggml's backends are opened by name: from lib/ in the GPU kit, and else from where they were built.
  target_link_libraries(${name} PRIVATE rudajit-support rudajit CLI11::CLI11 ${RUDAJIT_PEERS}/cpu/bin/libggml-base.so)
  set_target_properties(${name} PROPERTIES BUILD_RPATH "$ORIGIN/../lib;${RUDAJIT_PEERS}/cuda/bin")
  add_dependencies(rudajit-benchmarks ${name})
endfunction()

if(RUDAJIT_PEERS)
  add_custom_target(rudajit-benchmarks)
  file(GLOB sources CONFIGURE_DEPENDS bench/*.cpp)
  add_benchmark(rudajit-bench ${sources})
  set_source_files_properties(bench/json.cpp bench/options.cpp bench/table.cpp PROPERTIES COMPILE_OPTIONS -O0)

  # Each folder with a main.cpp is a benchmark of its own.
  file(GLOB mains CONFIGURE_DEPENDS bench/*/main.cpp)
  foreach(main IN LISTS mains)
    cmake_path(GET main PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    add_benchmark(rudajit-bench-${name} ${sources} bench/cpu_limits.cpp bench/gpu_limits.cpp bench/ggml_peer.cpp)
  endforeach()
  add_subdirectory(bench/survey)
  # It times the disk cache itself, which the library hides.
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cache/*.cpp)
  target_sources(rudajit-bench-cache PRIVATE ${sources})
  target_link_libraries(rudajit-bench-cache PRIVATE ${RUDAJIT_XXHASH_LIBRARY})
endif()
