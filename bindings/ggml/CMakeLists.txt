file(GLOB sources CONFIGURE_DEPENDS *.cpp)
# It links to no ggml: the program that loads it has one, which may be of a version to refuse.
add_library(ggml-rudajit MODULE EXCLUDE_FROM_ALL ${sources})
target_include_directories(ggml-rudajit SYSTEM PRIVATE ${RUDAJIT_PEERS}/llama.cpp/ggml/include
                                                       ${RUDAJIT_PEERS}/llama.cpp/ggml/src)
target_link_libraries(ggml-rudajit PRIVATE rudajit)
set_target_properties(ggml-rudajit PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} BUILD_RPATH_USE_ORIGIN ON)
