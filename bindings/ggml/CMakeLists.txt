file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX attention_tile)
# It links to no ggml: the program that loads it has one, which may be of a version to refuse.
add_library(ggml-rudajit MODULE EXCLUDE_FROM_ALL ${sources})
target_include_directories(ggml-rudajit SYSTEM PRIVATE ${RUDAJIT_PEERS}/llama.cpp/ggml/include
                                                       ${RUDAJIT_PEERS}/llama.cpp/ggml/src)
target_link_libraries(ggml-rudajit PRIVATE rudajit OpenMP::OpenMP_CXX)
set_target_properties(ggml-rudajit PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} BUILD_RPATH_USE_ORIGIN ON)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  foreach(extension avx2 avx512f)
    add_library(ggml-rudajit-${extension} OBJECT EXCLUDE_FROM_ALL attention_tile.cpp)
    target_compile_options(ggml-rudajit-${extension} PRIVATE -m${extension} -mfma -mf16c -ffp-contract=fast)
    set_target_properties(ggml-rudajit-${extension} PROPERTIES CXX_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
    target_link_libraries(ggml-rudajit PRIVATE ggml-rudajit-${extension})
  endforeach()
endif()
