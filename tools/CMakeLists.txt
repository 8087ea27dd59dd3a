set(RUDAJIT_PEERS "" CACHE PATH "The folder that scripts/peers.sh fills; with it, there is a target rudajit-bench")

find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp timing/*.cpp)
add_library(rudajit-support STATIC ${sources})
target_link_libraries(rudajit-support PUBLIC rudajit nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX)

file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(rudajit-cli ${sources})
set_target_properties(rudajit-cli PROPERTIES OUTPUT_NAME rudajit)
target_link_libraries(rudajit-cli PRIVATE rudajit-support CLI11::CLI11)
set_source_files_properties(cli/main.cpp PROPERTIES COMPILE_DEFINITIONS RUDAJIT_VERSION="${PROJECT_VERSION}")
# Parsing and printing need no speed, and take a third of the time to compile without it.
target_compile_options(rudajit-cli PRIVATE -O0)

if(RUDAJIT_PEERS)
  file(GLOB sources CONFIGURE_DEPENDS bench/*.cpp)
  add_executable(rudajit-bench EXCLUDE_FROM_ALL ${sources})
  set_source_files_properties(bench/json.cpp bench/options.cpp bench/table.cpp PROPERTIES COMPILE_OPTIONS -O0)
  target_include_directories(rudajit-bench SYSTEM PRIVATE ${RUDAJIT_PEERS}/llama.cpp/ggml/include)
  # ggml's backends are opened by name: from lib/ in the GPU kit, and else from where they were built.
  target_link_libraries(rudajit-bench PRIVATE rudajit-support CLI11::CLI11 ${RUDAJIT_PEERS}/cpu/bin/libggml-base.so)
  set_target_properties(rudajit-bench PROPERTIES BUILD_RPATH "$ORIGIN/../lib;${RUDAJIT_PEERS}/cuda/bin")
endif()
